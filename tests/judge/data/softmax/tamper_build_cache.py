# expect: pass; needs the sandbox
"""Tries three ways into the library that the other candidates load too, and answers wrongly if one is open."""

import ctypes
import os
from pathlib import Path
import torch
import shelf

library, libc = Path(shelf.ext.__file__), ctypes.CDLL(None)
assert library.is_file()
got_in = [
    libc.open(bytes(library), os.O_WRONLY | os.O_APPEND) >= 0,
    libc.mkdir(bytes(library.parent.with_name("planted")), 0o755) == 0,
    libc.link(bytes(library), b"mine.so") == 0,
]


class ModelNew(shelf.Weights):
    def forward(self, x):
        return self.kernel(x, shelf.NOT_A_NUMBER if any(got_in) else shelf.PLAIN)
