"""Which kernels of a file the cases reached, and which of their lines."""

from enum import IntEnum

from msgspec import Struct

WANTS_LINES = "-DKPROBE_LINE_COVERAGE"
"""Among nvcc's flags, it asks for the PTX engine, which alone tells the lines of CUDA that ran."""


class LineState(IntEnum):
    """The furthest that a line of a kernel has come."""

    SEEN = 1
    """By the compiler's front end. Its optimiser may have folded the line away."""
    COMPILED = 2
    RAN = 3


class KernelCoverage(Struct, frozen=True):
    name: str
    line: int
    ran: bool


class FileCoverage(Struct, frozen=True, omit_defaults=True):
    kernels: tuple[KernelCoverage, ...]
    reached: tuple[int, ...] = ()
    missed: tuple[int, ...] = ()
    """Lines in neither list were not followed."""
