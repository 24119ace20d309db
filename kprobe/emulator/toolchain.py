"""The files and g++ flags that an emulated build needs."""

import platform
from pathlib import Path

_HERE = Path(__file__).parent

INCLUDE_DIR = _HERE / "include"
"""Shadows CUDA's headers and PyTorch's CUDA headers, so it comes first on the include path."""

PRELUDE = INCLUDE_DIR / "kpemu" / "prelude.h"
"""What nvcc includes in every CUDA source unasked."""


def _fused_multiply_add() -> tuple[str, ...]:
    """x86-64 is the one architecture where g++ must be told that the instruction exists."""
    if platform.system() != "Linux" or platform.machine() != "x86_64":
        return ()
    try:
        return ("-mfma",) if "fma" in Path("/proc/cpuinfo").read_text().split() else ()
    except OSError:
        return ()


COMPILE_FLAGS = (f"-I{INCLUDE_DIR}", "-fPIC", "-fno-strict-aliasing", "-fwrapv", "-Wno-narrowing")
"""For every translation unit of an extension."""

INSTRUMENT_FLAGS = (
    "-O1",
    "-g1",
    # A call before every load and store. The runtime answers them in place of ThreadSanitizer's own library.
    "-fsanitize=thread",
    "-U__SANITIZE_THREAD__",
    "--param=tsan-distinguish-volatile=1",
    "--param=tsan-instrument-func-entry-exit=0",
    "-fno-plt",
    # A float4 stays one access, so that its alignment is seen.
    "-fno-tree-sra",
    # Code stays in the order of the source, which is how diverged lanes find each other again.
    "-fno-reorder-blocks",
    "-fno-thread-jumps",
    "-fno-aggressive-loop-optimizations",
    "-fstack-clash-protection",
    "-fno-math-errno",
    # nvcc contracts a * b + c.
    "-fexpensive-optimizations",
    "-ffp-contract=fast",
    *_fused_multiply_add(),
)
"""For compiling code that holds kernels. Never for linking, where they would pull in ThreadSanitizer."""

RUNTIME_SOURCES = tuple(sorted((_HERE / "runtime").glob("*.cpp")))
"""One shared library. It also needs PyTorch's include path, C++ standard and ABI flag, and links against c10."""

RUNTIME_FLAGS = (
    f"-I{INCLUDE_DIR}",
    "-O2",
    "-fPIC",
    "-fvisibility=hidden",
    "-fno-strict-aliasing",
    # Fibers switch stacks behind the back of a shadow stack and of the fortified longjmp.
    "-fcf-protection=none",
    "-U_FORTIFY_SOURCE",
    "-pthread",
)
