"""The limits of the GPU that the emulator stands in for."""

import ctypes
from ctypes import c_char_p, c_int


class DeviceModel(ctypes.Structure):
    """As in emulator/runtime/device_model.h. It changes when an extension for another GPU is loaded."""

    _fields_ = (
        ("name", c_char_p),
        *((name, c_int) for name in ("major", "minor", "multiprocessors", "threads", "blocks", "shared_bytes")),
    )
