"""What crosses the boundary between a worker and the builder."""

import hashlib
import os
import re
from typing import Literal, NamedTuple

from msgspec import Struct

Blame = Literal["candidate", "unsupported", "not_installed", "other_architecture", "machine"]
"""`candidate` only if the stock build fails too, `unsupported` if the emulator lacks a construct, and `machine` for
trouble that may pass, such as a lack of memory."""

NO_HALF_MACROS = tuple(
    f"__CUDA_NO_{what}__" for what in ("HALF_OPERATORS", "HALF_CONVERSIONS", "BFLOAT16_CONVERSIONS", "HALF2_OPERATORS")
)
"""What torch.utils.cpp_extension defines for nvcc."""

ARCH_LIST = "TORCH_CUDA_ARCH_LIST"


class Source(Struct, frozen=True):
    """One text that the candidate hands to the compiler."""

    language: Literal["cpp", "cuda", "header"]
    text: str
    path: str | None = None
    """The file that `load` read it from; none for a string given to `load_inline`."""

    @property
    def unit(self) -> str:
        """Its name in `#line` directives, and so in diagnostics and debug information."""
        return "kp_" + hashlib.sha256(self.text.encode(errors="replace")).hexdigest()[:16]


class Line(NamedTuple):
    """Of a Python file: the candidate's own, or a module that it imports."""

    path: str
    number: int


def line_in(path: str, number: int) -> Line:
    """A module may have been imported through a link."""
    return Line(os.path.realpath(path), number)


class Place(Struct, frozen=True):
    """A position in the text of the `Source` with this `unit`."""

    unit: str
    line: int
    column: int = 1


class BuildRequest(Struct, frozen=True, kw_only=True):
    """A call of `load_inline` or `load`, as plain data that holds every file that it needs."""

    name: str
    sources: tuple[Source, ...]
    inline: bool = True
    functions: dict[str, str] | None = None
    """Names to bind, with their docstrings."""
    extra_cflags: tuple[str, ...] = ()
    extra_cuda_cflags: tuple[str, ...] = ()
    extra_ldflags: tuple[str, ...] = ()
    extra_include_paths: tuple[str, ...] = ()
    with_cuda: bool | None = None
    is_python_module: bool = True
    with_pytorch_error_handling: bool = True
    no_implicit_headers: bool = False


def with_special_targets(cuda_cflags: tuple[str, ...], arch_list: str) -> tuple[str, ...]:
    """The builder targets the present GPU. Its own instructions (wgmma) must be asked for, as in `9.0a`."""
    listed = re.findall(r"(\d+)\.(\d[af]?)", arch_list)
    if any("arch" in flag for flag in cuda_cflags) or all(minor.isdigit() for _, minor in listed):
        return cuda_cflags
    return *cuda_cflags, *(f"-gencode=arch=compute_{major}{minor},code=sm_{major}{minor}" for major, minor in listed)


class Built(Struct, frozen=True, tag=True):
    library: str
    module_name: str
    """The name that the library's `PyInit_` function carries."""
    route: Literal["fast", "stock"]
    cached: bool = False
    vendor_libraries: tuple[str, ...] = ()
    """Those whose functions it imports: cuBLAS, cuDNN and the like."""
    uses_tf32: bool = False
    why_stock: str = ""
    """What kept it off the fast route."""
    runs_ptx: bool = False
    """Whether the emulator interprets its kernels' PTX, where it would otherwise compile their source."""
    uses_blackwell: bool = False


class Diagnostic(Struct, frozen=True):
    message: str
    place: Place | None = None


class BuildFailure(Struct, frozen=True, tag=True):
    blame: Blame
    diagnostics: tuple[Diagnostic, ...]
    """Never empty; the first real error comes first."""
    log: str = ""


BuildOutcome = Built | BuildFailure
