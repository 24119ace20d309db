"""Sources to a loadable library, cached by content: for the GPU or the emulator."""

from kprobe.build.builder import Builder

__all__ = ["Builder"]
