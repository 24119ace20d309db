"""Kernels run in this process on the emulator's own memory, so PyTorch itself stays as it is."""

import ctypes
import functools
import re
from pathlib import Path

import pytest
import torch
from msgspec.structs import replace

from kprobe.build import Builder
from kprobe.model.extension import BuildRequest, Built, Source
from kprobe.worker.emulated.runtime import Runtime

DATA = Path(__file__).parent / "data"
POISON = 0x7FF77FF7


class Kernels:
    """Those of one file in data/. Their parameters are pointers and ints."""

    def __init__(self, builder, runtime, name, flags=(), *, as_ptx=False, text=None):
        self.text = text or (DATA / name).read_text()
        self.runtime = runtime
        self.faults = []
        names = re.findall(r"^__global__ .*?(\w+)\([^()]*\) {", self.text, re.MULTILINE)
        entries = "".join(f"ENTRY({kernel})\n" for kernel in names)
        entries += "#ifdef __CUDA_ARCH__\n#endif\n" * as_ptx
        source = Source("cuda", f"{self.text}{(DATA / 'entry.cuh').read_text()}{entries}")
        request = BuildRequest(
            name="kernels", sources=(source,), no_implicit_headers=True, is_python_module=False, extra_cuda_cflags=flags
        )
        built = builder.build(request)
        assert isinstance(built, Built), built.diagnostics
        assert built.runs_ptx == as_ptx
        assert built.uses_blackwell == ("blackwell" in name)
        self.runs_ptx = as_ptx
        self.library = ctypes.CDLL(built.library)
        self.library.allocate.argtypes = [ctypes.c_size_t]
        self.library.allocate.restype = ctypes.c_void_p

    def launch(self, kernel, *arguments, grid=1, block=32, shared=0, cooperative=False):
        """Returns the tensors as the kernel left them. One on the meta device stands for unwritten memory."""
        extents = [size for extent in (grid, block) for size in (*torch.tensor(extent).view(-1).tolist(), 1, 1)[:3]]
        outer = self.runtime.exchange_poison(POISON)
        held = [self.on_device(argument) if torch.is_tensor(argument) else argument for argument in arguments]
        values = [ctypes.c_int64(value.data_ptr() if torch.is_tensor(value) else value) for value in held]
        addresses = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        self.error = self.library[f"launch_{kernel}"]((ctypes.c_uint * 8)(*extents, shared, cooperative), addresses)
        self.runtime.exchange_poison(outer)
        self.faults = self.runtime.take_faults()
        return [value for value in held if torch.is_tensor(value)]

    def result(self, kernel, *arguments, **configuration):
        """The first tensor, from a launch that must raise no alarm."""
        output, *_ = self.launch(kernel, *arguments, **configuration)
        assert (self.error, self.faults) == (0, [])
        return output

    def marked(self, kernel, mark):
        """The first line with this comment, from the kernel's own on."""
        start = re.search(rf"\b{kernel}\(", self.text).start()
        return self.text.count("\n", 0, self.text.index(f"// {mark}", start)) + 1

    def on_device(self, tensor):
        memory = (ctypes.c_char * tensor.nbytes).from_address(self.library.allocate(tensor.nbytes))
        placed = torch.frombuffer(memory, dtype=tensor.dtype).view(tensor.shape)
        return placed if tensor.is_meta else placed.copy_(tensor)


@pytest.fixture(scope="session")
def builder():
    return Builder("cpu")


@pytest.fixture(scope="session")
def builder_without_nvcc():
    """It shares the libraries and headers that are built once, which do not depend on nvcc."""
    builder = Builder("cpu")
    tools = builder._tools
    tools.identity += " without nvcc"
    tools.toolchain = replace(tools.toolchain, cuda=None)
    return builder


@pytest.fixture(scope="session")
def builder_with_nvcc(builder):
    if builder._tools.toolchain.cuda is None:
        pytest.skip("needs nvcc")
    return builder


@pytest.fixture(scope="session")
def runtime(builder):
    return Runtime(str(builder.runtime_library()))


@pytest.fixture(scope="session")
def compiled_kernels_of(builder_without_nvcc, runtime):
    return functools.cache(functools.partial(Kernels, builder_without_nvcc, runtime))


@pytest.fixture(scope="session")
def ptx_kernels_of(builder_with_nvcc, runtime):
    return functools.cache(functools.partial(Kernels, builder_with_nvcc, runtime, as_ptx=True))


@pytest.fixture(scope="session", params=["compiled", "ptx"])
def kernels_of(request):
    """What both engines can run must come out the same on both."""
    return request.getfixturevalue(f"{request.param}_kernels_of")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
