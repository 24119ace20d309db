"""The parts of PyTorch that a function mode does not reach. They are replaced once, for the life of the process."""

import functools
import os
import uuid
from collections.abc import Callable
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import torch
from torch.utils import cpp_extension
from torch.utils._device import DeviceContext

from kprobe.wire.generators import generator_on
from kprobe.worker.device_model import CLOCK_KHZ, MEMORY_BUS_BITS, MEMORY_CLOCK_KHZ, DeviceModel
from kprobe.worker.emulated import cupy_stand_in, graphs, raw_kernels, streams
from kprobe.worker.emulated.runtime import Runtime
from kprobe.worker.emulated.tensors import GPU, PretendGpu, asked_by_library, is_gpu, without_gpu

_MEMORY = 80 << 30
_CUDA_VERSION = "12.8"  # as in the shadow headers
_CUDNN_VERSION = 91000
_ANSWERS = {
    "current_device": 0,
    "is_bf16_supported": True,
    "mem_get_info": (_MEMORY, _MEMORY),
    **dict.fromkeys(("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"), 0),
    **dict.fromkeys(("init", "set_device", "empty_cache", "ipc_collect", "_sleep"), None),
    **dict.fromkeys(("reset_peak_memory_stats", "reset_max_memory_allocated"), None),
}
_LEGACY_TYPES = ("Bool", "Byte", "Char", "Short", "Int", "Long", "Half", "BFloat16", "Float", "Double")


def patch_torch(runtime: Runtime, mode: PretendGpu) -> None:
    _patch_cuda_module(runtime)
    _patch_accelerator_module()
    _patch_cuda_version()
    _patch_storages()
    _replace(torch, "Generator", lambda _: generator_on("cpu"))
    _patch_device_scopes()
    _patch_callbacks(mode)
    cupy_stand_in.install()


def _constant(answer: Any) -> Callable[..., Any]:
    return lambda *_, **__: answer


def _unless_library(answer: Any, truth: Any) -> Callable[..., Any]:
    return lambda: truth if asked_by_library() else answer


def _patch_cuda_module(runtime: Runtime) -> None:
    model = runtime.model
    streams.Stream.runtime = runtime
    graphs.share_graphs()
    replacements = {
        **{name: _constant(answer) for name, answer in _ANSWERS.items()},
        **{f"{name}Tensor": getattr(torch, f"{name}Tensor") for name in _LEGACY_TYPES},
        "is_available": _unless_library(True, False),
        "device_count": _unless_library(1, 0),
        "synchronize": lambda device=None: runtime.synchronize_device(),
        "Stream": streams.Stream,
        "Event": streams.Event,
        "ExternalStream": streams.external_stream,
        "current_stream": streams.current_stream,
        "default_stream": streams.default_stream,
        "set_stream": streams.set_stream,
        "stream": streams.use_stream,
        "get_device_properties": lambda device=None: _properties(model),
        "get_device_name": lambda device=None: model.name.decode(),
        "get_device_capability": lambda device=None: (model.major, model.minor),
        "get_arch_list": lambda: [] if asked_by_library() else [f"sm_{model.major}{model.minor}"],
        "default_generators": (torch.default_generator,),
        "CUDAGraph": graphs.CUDAGraph,
        "graph": graphs.capture,
        "graph_pool_handle": _constant(graphs.POOL),
        "is_current_stream_capturing": graphs.is_capturing,
        # PyTorch asks this before it asks whether a stream is capturing, and otherwise before it uses a real GPU.
        "is_initialized": lambda: graphs.is_capturing() or not asked_by_library(),
        "make_graphed_callables": lambda *_, **__: runtime.refuse("make_graphed_callables"),
        "_compile_kernel": raw_kernels.TorchKernel,
    }
    for name, replacement in replacements.items():
        setattr(torch.cuda, name, replacement)
    # Code that Inductor wrote, and launchers that are modelled on it, ask for the stream in this way.
    vars(torch._C)["_cuda_getCurrentRawStream"] = lambda device: streams.current_stream().cuda_stream
    # These stay classes, which PyTorch's own modules name in annotations.
    for scope in (torch.cuda.device, torch.cuda.device_of):
        for method in ("__init__", "__enter__", "__exit__"):
            setattr(scope, method, _constant(None))
    for name in ("CUDAGraph", "graph", "graph_pool_handle", "is_current_stream_capturing"):
        setattr(torch.cuda.graphs, name, replacements[name])
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, _constant(0))
    _replace(torch.cuda.nvtx, "range", lambda _: _constant(nullcontext()))


def _properties(model: DeviceModel) -> SimpleNamespace:
    return SimpleNamespace(
        name=model.name.decode(),
        major=model.major,
        minor=model.minor,
        total_memory=_MEMORY,
        multi_processor_count=model.multiprocessors,
        max_threads_per_block=1024,
        max_threads_per_multi_processor=model.threads,
        regs_per_multiprocessor=65536,
        shared_memory_per_block=48 << 10,
        shared_memory_per_block_optin=model.shared_bytes,
        shared_memory_per_multiprocessor=model.shared_bytes + 1024,
        L2_cache_size=50 << 20,
        warp_size=32,
        clock_rate=CLOCK_KHZ,
        memory_clock_rate=MEMORY_CLOCK_KHZ,
        memory_bus_width=MEMORY_BUS_BITS,
        gcnArchName=model.name.decode(),
        uuid=uuid.UUID(int=0),
        pci_bus_id=0,
        pci_device_id=0,
        pci_domain_id=0,
        is_integrated=0,
        is_multi_gpu_board=0,
    )


def _patch_accelerator_module() -> None:
    def unless_library(pretence: Any) -> Callable[[Any], Any]:
        return lambda original: lambda *args, **kwargs: (original if asked_by_library() else pretence)(*args, **kwargs)

    pretences = {
        "is_available": _constant(True),
        "device_count": _constant(1),
        "current_accelerator": _constant(torch.device("cuda")),
        "current_stream": streams.current_stream,
        "set_stream": streams.set_stream,
        **dict.fromkeys(("current_device_index", "current_device_idx"), _constant(0)),
        **dict.fromkeys(("set_device_index", "set_device_idx", "empty_cache"), _constant(None)),
        "device_index": _constant(nullcontext()),
    }
    for name, pretence in pretences.items():
        if hasattr(torch.accelerator, name):
            _replace(torch.accelerator, name, unless_library(pretence))
    _replace(torch.accelerator, "synchronize", lambda _: torch.cuda.synchronize)


def _patch_storages() -> None:
    real: Any = torch.UntypedStorage.device

    def device(storage: torch.UntypedStorage) -> Any:
        found = real.__get__(storage)
        return GPU if found.type == "cpu" and not asked_by_library() else found

    _replace(torch.UntypedStorage, "device", lambda _: property(device))


def _patch_cuda_version() -> None:
    cpp_extension.CUDA_HOME = cpp_extension.CUDA_HOME or os.environ.get("CUDA_HOME", "/usr/local/cuda")
    if torch.version.cuda is None:
        del torch.version.cuda
        vars(torch.version)["__getattr__"] = _version_attribute
        torch.backends.cudnn.version = _unless_library(_CUDNN_VERSION, None)
        torch.backends.cudnn.is_available = torch.backends.cuda.is_built = _unless_library(True, False)


def _version_attribute(name: str) -> str | None:
    if name != "cuda":
        raise AttributeError(f"module 'torch.version' has no attribute {name!r}")
    return None if asked_by_library() else _CUDA_VERSION


def _replace(owner: Any, name: str, around: Callable[[Any], Any]) -> None:
    setattr(owner, name, around(getattr(owner, name)))


def _patch_device_scopes() -> None:
    def default_device(original: Any) -> Any:
        return lambda self, device: original(self, without_gpu(device))

    def autocast(original: Any) -> Any:
        """The CPU's autocast lowers the same matrix products, so kernels get the dtypes that they would on a GPU."""

        def construct(self: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
            if is_gpu(device_type):
                device_type, dtype = "cpu", dtype or torch.float16
            original(self, device_type, dtype, *args, **kwargs)

        return construct

    _replace(DeviceContext, "__init__", default_device)
    _replace(torch.autocast, "__init__", autocast)


def _patch_callbacks(mode: PretendGpu) -> None:
    """PyTorch suspends a function mode while it serves a call, and so also for the candidate's code that it calls."""
    registered_for_cuda: set[tuple[str, str]] = set()

    def in_mode(function: Any) -> Any:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            is_active = mode in torch.overrides._get_current_function_mode_stack()
            with nullcontext() if is_active else mode:
                return function(*args, **kwargs)

        return call

    def register(original: Any) -> Any:
        def impl(self: Any, op_name: Any, fn: Any, dispatch_key: str = "", **kwargs: Any) -> None:
            operator, key = (self.ns, str(op_name).rpartition("::")[2]), dispatch_key or self.dispatch_key
            if self.ns in ("aten", "prims") or fn is torch.library.fallthrough_kernel:
                original(self, op_name, fn, dispatch_key, **kwargs)
            elif key == "CUDA":
                registered_for_cuda.add(operator)
                original(self, op_name, in_mode(fn), "CPU", **{**kwargs, "allow_override": True})
            elif key != "CPU" or operator not in registered_for_cuda:
                original(self, op_name, fn if key == "Meta" else in_mode(fn), dispatch_key, **kwargs)

        return impl

    _replace(torch.autograd.function.BackwardCFunction, "apply", in_mode)
    _replace(torch.library.Library, "impl", register)
