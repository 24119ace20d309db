"""Runs CUDA source on the CPU, under a sanitizer: the rewriting, the shadow headers and the runtime's sources."""

from kprobe.emulator.toolchain import (
    COMPILE_FLAGS,
    INCLUDE_DIR,
    INSTRUMENT_FLAGS,
    PRELUDE,
    RUNTIME_FLAGS,
    RUNTIME_SOURCES,
)
from kprobe.emulator.translate import translate
from kprobe.emulator.unsupported import find_unsupported

__all__ = [
    "COMPILE_FLAGS",
    "INCLUDE_DIR",
    "INSTRUMENT_FLAGS",
    "PRELUDE",
    "RUNTIME_FLAGS",
    "RUNTIME_SOURCES",
    "find_unsupported",
    "translate",
]
