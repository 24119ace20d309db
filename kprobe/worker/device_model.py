"""The limits of the GPU that the emulator stands in for."""

import ctypes
from ctypes import c_char_p, c_int

# An H100's, whichever GPU is emulated.
CLOCK_KHZ, MEMORY_CLOCK_KHZ, MEMORY_BUS_BITS = 1_980_000, 2_619_000, 5120


class DeviceModel(ctypes.Structure):
    """As in emulator/runtime/device_model.h. It changes when an extension for another GPU is loaded."""

    _fields_ = (
        ("name", c_char_p),
        *((name, c_int) for name in ("major", "minor", "multiprocessors", "threads", "blocks", "shared_bytes")),
    )
