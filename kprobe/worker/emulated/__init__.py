"""The emulator as a device: its runtime library, and what makes Python believe in a GPU."""

from kprobe.worker.emulated.device import EmulatedDevice

__all__ = ["EmulatedDevice"]
