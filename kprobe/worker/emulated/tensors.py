"""Make CPU tensors pass for CUDA tensors."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device

from kprobe.worker.emulated.runtime import Placement, Runtime

GPU = torch.device("cuda", 0)
_TOLD_THE_TRUTH = ("torch", "triton", "kprobe")
_Tensor: Any = torch.Tensor

_PRETENCES: dict[Any, Any] = {
    _Tensor.device.__get__: GPU,
    _Tensor.is_cuda.__get__: True,
    _Tensor.is_cpu.__get__: False,
    _Tensor.get_device: 0,
}
_FACTORIES = frozenset(
    getattr(torch, name) for name in ("empty", "zeros", "ones", "full", "rand", "randn", "randint", "arange", "tensor")
)
# These give the same memory back here, so nothing says afterwards which side it is on.
_MOVES = frozenset(
    {_Tensor.cuda, _Tensor.to, _Tensor.type, _Tensor.type_as, _Tensor.pin_memory, torch.as_tensor, torch.asarray}
)


def asked_by_library() -> bool:
    """Whether the caller's caller is PyTorch itself or the like, which would go on to use a real GPU."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_name == "__torch_function__":  # another mode only passes the question on
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _TOLD_THE_TRUTH


def is_gpu(device: Any) -> bool:
    if isinstance(device, str):
        return device.partition(":")[0] == "cuda"
    return type(device) is int or (isinstance(device, torch.device) and device.type == "cuda")


def without_gpu(device: Any) -> Any:
    return "cpu" if is_gpu(device) else device


def _address(tensor: Any) -> int:
    """0 unless it is a plain tensor with memory of its own."""
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        return 0
    with torch._C.DisableTorchFunction():
        try:
            return int(tensor.untyped_storage().data_ptr()) if tensor.is_cpu else 0
        except RuntimeError:
            return 0


def _widening(product: Callable[..., Any], *args: Any, out_dtype: torch.dtype | None = None, **kwargs: Any) -> Any:
    """PyTorch has `out_dtype` only on a GPU, where it keeps a narrow product's sums as they are."""
    if out_dtype is not None:
        args = tuple(each.to(out_dtype) if isinstance(each, torch.Tensor) else each for each in args)
    return product(*args, **kwargs)


class PretendGpu(TorchFunctionMode):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__()
        self._runtime = runtime
        self._replacements: dict[Any, Callable[..., Any]] = {
            _Tensor.cuda: self._cuda,
            _Tensor.to: self._to,
            _Tensor.type: self._type,
            _Tensor.pin_memory: lambda tensor, *_, **__: tensor,
            _Tensor.is_pinned: lambda tensor, *_, **__: runtime.placement(_address(tensor)) == Placement.EITHER,
            _Tensor.record_stream: lambda *_, **__: None,
            torch._C._nn._parse_to: self._parse_to,
            **{product: partial(_widening, product) for product in (torch.mm, torch.bmm, torch.addmm, torch.baddbmm)},
        }

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _PRETENCES and args[0].is_cpu and not asked_by_library():
            self._doubt(args[0], Placement.HOST)  # the answer may talk the candidate out of a move
            return _PRETENCES[func]
        if func is _Tensor.cpu and not asked_by_library():
            return args[0].clone()
        kwargs = dict(kwargs or {})
        if func in _MOVES and args:
            self._doubt(args[0])
        is_pinned = kwargs.get("pin_memory")
        is_on_host = func in _FACTORIES and not {"device", "out"} & kwargs.keys() and not asked_by_library()
        if "pin_memory" in kwargs:
            kwargs["pin_memory"] = False
        wants_gpu = is_gpu(kwargs.get("device"))
        if wants_gpu:
            kwargs["device"] = "cpu"
        result = self._replacements.get(func, func)(*args, **kwargs)
        if is_pinned:
            self._doubt(result)
        elif is_on_host and _device.CURRENT_DEVICE is None and (address := _address(result)):
            self._runtime.place(address, Placement.HOST)
        return self.on_device(result) if wants_gpu and isinstance(result, torch.Tensor) else result

    def _doubt(self, tensor: Any, only: Placement | None = None) -> None:
        if (address := _address(tensor)) and only in (None, self._runtime.placement(address)):
            self._runtime.place(address, Placement.EITHER)

    def on_device(self, tensor: torch.Tensor) -> torch.Tensor:
        """All that PyTorch allocates is device memory, but a tensor may wrap other memory, such as NumPy's."""
        self._doubt(tensor, Placement.HOST)
        # One without an address may be a compiler's fake.
        if not _address(tensor) or not tensor.numel() or self._runtime.is_device_memory(tensor.data_ptr()):
            return tensor
        return tensor.clone()

    def _cuda(self, tensor: torch.Tensor, *_: Any, memory_format: Any = torch.preserve_format, **__: Any) -> Any:
        return self.on_device(tensor.to(memory_format=memory_format))

    def _to(self, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        if args and (is_gpu(args[0]) or isinstance(args[0], torch.Tensor)):
            return self.on_device(tensor.to(without_gpu(args[0]), *args[1:], **kwargs))
        return tensor.to(*args, **kwargs)

    def _type(self, tensor: torch.Tensor, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
        if dtype is None:
            return tensor.type().replace("torch.", "torch.cuda.")
        return tensor.type(dtype.replace(".cuda", "") if isinstance(dtype, str) else dtype, *args, **kwargs)

    def _parse_to(self, *args: Any, **kwargs: Any) -> Any:
        return torch._C._nn._parse_to(*map(without_gpu, args[:1]), *args[1:], **kwargs)
