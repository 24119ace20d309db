"""As much of CuPy as it takes to launch a raw kernel on PyTorch's tensors. All the rest is refused by its name."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any, ClassVar, NoReturn

import numpy as np
import torch

from kprobe.worker.emulated.raw_kernels import RawKernel
from kprobe.worker.emulated.streams import Stream

_SCALARS = "bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 intp uintp float16 float32 float64 dtype"
_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_OTHER_METHODS = "neg abs invert lt le gt ge eq ne bool int float iter getitem setitem array"


def _refuse(name: str, *_: Any, **__: Any) -> NoReturn:
    if name.rpartition(".")[2].startswith("_"):  # only somebody's probe
        raise AttributeError(name)
    Stream.runtime.refuse(f"`{name}`")


class _Partial:
    name: ClassVar[str]

    def __getattr__(self, attribute: str) -> NoReturn:
        _refuse(f"cupy.{self.name}.{attribute}")


class _Array(_Partial):
    name = "ndarray"

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor, self.data = tensor.detach(), SimpleNamespace(ptr=tensor.data_ptr())
        self.shape, self.size, self.ndim, self.nbytes = tuple(tensor.shape), tensor.numel(), tensor.dim(), tensor.nbytes
        self.__dlpack__, self.__dlpack_device__ = self.tensor.__dlpack__, self.tensor.__dlpack_device__
        self.toDlpack = partial(torch.to_dlpack, self.tensor)

    def __len__(self) -> int:
        return len(self.tensor)

    @property
    def dtype(self) -> Any:
        return np.dtype(str(self.tensor.dtype).removeprefix("torch."))


def _wrap(given: Any, *others: Any, **options: Any) -> _Array:
    if isinstance(given, _Array):
        given = given.tensor
    elif type(given).__name__ == "PyCapsule":
        given = torch.from_dlpack(given)
    if not isinstance(given, torch.Tensor) or others or options:
        Stream.runtime.refuse("a CuPy array that is no plain view of a tensor")
    return _Array(given)


def _torch_dtype(dtype: Any) -> torch.dtype:
    found: torch.dtype = getattr(torch, np.dtype(dtype).name)
    return found


def _factory(make: Callable[..., torch.Tensor]) -> Callable[..., _Array]:
    return lambda shape, dtype=float: _Array(make(shape, dtype=_torch_dtype(dtype), device="cuda"))


def _factory_like(make: Callable[..., torch.Tensor]) -> Callable[..., _Array]:
    return lambda array, dtype=None: _Array(make(_wrap(array).tensor, dtype=dtype and _torch_dtype(dtype)))


class _Stream(_Partial):
    name = "cuda.Stream"
    current: ClassVar[list[int]] = [0]

    def __init__(self, ptr: int, device_id: int = -1) -> None:
        self.ptr = ptr

    def __enter__(self) -> "_Stream":
        self.current.append(self.ptr)
        return self

    def __exit__(self, *_: object) -> None:
        self.current.pop()

    def use(self) -> None:
        self.current[-1] = self.ptr

    def synchronize(self) -> None:
        Stream.runtime.synchronize_stream(self.ptr)


class _Device(_Partial):
    name, id = "cuda.Device", 0

    def __init__(self, device: Any = None) -> None:
        """There is only one."""

    def __enter__(self) -> "_Device":
        return self

    def __exit__(self, *_: object) -> None:
        """There is nothing to go back to."""

    def synchronize(self) -> None:
        Stream.runtime.synchronize_device()


class _Kernel(_Partial):
    name = "RawKernel"
    max_dynamic_shared_size_bytes = 0

    def __init__(self, code: str, name: str, options: Sequence[str] = (), *_: Any, **settings: Any) -> None:
        self._kernel = RawKernel(code, name, options, cooperative=bool(settings.get("enable_cooperative_groups")))

    def compile(self, log_stream: Any = None) -> None:
        """The first launch does."""

    def __call__(
        self, grid: Sequence[int], block: Sequence[int], args: Sequence[Any], shared_mem: int = 0, stream: Any = None
    ) -> None:
        self._kernel.shared_limit = self.max_dynamic_shared_size_bytes
        handle = _Stream.current[-1] if stream is None else stream.ptr
        grid, block = ([max(1, size) for size in extent] for extent in (grid, block))  # as CuPy does
        self._kernel.launch(grid, block, shared_mem or 0, handle, list(map(_as_cupy_passes, args)))


class _Module(_Partial):
    name = "RawModule"

    def __init__(self, *, code: str | None = None, options: Sequence[str] = (), **settings: Any) -> None:
        if code is None:
            Stream.runtime.refuse("a CuPy module that is not given as source")
        self.get_function = lambda name: _Kernel(code, name, options, **settings)

    compile = _Kernel.compile


def _as_cupy_passes(argument: Any) -> bytes:
    """Python's own numbers take 64 bits."""
    if not isinstance(argument, _Array | np.generic | np.ndarray | int | float | complex):
        Stream.runtime.refuse(f"a `{type(argument).__name__}` as an argument of a CuPy kernel")
    return np.asarray(argument.data.ptr if isinstance(argument, _Array) else argument).tobytes()


def _contents(name: str) -> dict[str, Any]:
    if name == "cupy.cuda":
        return {
            "Device": _Device,
            "ExternalStream": _Stream,
            "get_current_stream": lambda device_id=-1: _Stream(_Stream.current[-1]),
        }
    if name != "cupy":
        return {}
    return {
        **{scalar: getattr(np, scalar) for scalar in _SCALARS.split()},
        **dict.fromkeys(("asarray", "from_dlpack", "fromDlpack"), _wrap),
        **{name: _factory(getattr(torch, name)) for name in ("empty", "zeros", "ones")},
        **{name: _factory_like(getattr(torch, name)) for name in ("empty_like", "zeros_like", "ones_like")},
        **{"ndarray": _Array, "RawKernel": _Kernel, "RawModule": _Module, "cuda": _module("cupy.cuda")},
    }


def _module(name: str) -> ModuleType:
    module = ModuleType(name)
    vars(module).update(_contents(name), __getattr__=lambda attribute: _refuse(f"{name}.{attribute}"))
    return module


class _Importer:
    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        is_ours = name.partition(".")[0] in ("cupy", "cupyx")
        return ModuleSpec(name, self, is_package=True) if is_ours else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """It is complete."""


def install() -> None:
    """Whether CuPy is installed or not: the real one needs a GPU."""
    binary = (f"{side}{name}" for name in _OPERATORS.split() for side in ("", "r", "i"))
    for name in (*binary, *_OTHER_METHODS.split()):
        setattr(_Array, f"__{name}__", lambda *_, **__: Stream.runtime.refuse("computing with a CuPy array"))
    sys.meta_path.insert(0, _Importer())
