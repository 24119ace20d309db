import ctypes
from pathlib import Path

import pytest
from torch.utils import cpp_extension

from kprobe.build import Builder
from kprobe.worker import extensions


@pytest.fixture(scope="session")
def data():
    return Path(__file__).parent / "data"


@pytest.fixture(scope="session")
def builder():
    builder = Builder("cpu")
    builder.prepare()
    return builder


@pytest.fixture
def intercepted(monkeypatch):
    """Sends `load_inline` and `load` to a `build` function for one test. Returns the list of what was loaded."""

    def intercept(build):
        loaded = []
        for name in ("load_inline", "load"):
            monkeypatch.setattr(cpp_extension, name, getattr(cpp_extension, name))
        extensions.intercept(build, loaded.append)
        return loaded

    return intercept


@pytest.fixture(scope="session")
def launches():
    runtime = ctypes.CDLL(str(Builder("cuda").runtime_library()), ctypes.RTLD_GLOBAL)
    runtime.kprobe_launch_count.restype = ctypes.c_uint64
    runtime.kprobe_take_kernel_names.restype = ctypes.c_char_p
    runtime.kprobe_probe_launch.argtypes = [ctypes.c_void_p]
    return runtime
