"""Kernels that a program hands to NVRTC as CUDA source. Here nvcc builds them, with a launcher of kprobe's."""

import ctypes
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch.utils import cpp_extension

from kprobe.worker.emulated.streams import Stream, current_stream
from kprobe.worker.extensions import BuildError

_NATIVE = Path(__file__).with_name("native")
# The others name a target, or mean nothing to nvcc.
_KEPT_OPTION = re.compile(r"-[DUI].+|--?(?:std=c\+\+(?:17|20)|use_fast_math|ftz=\w+|fmad=\w+|prec-\w+=\w+)")
_WIDEST_ARGUMENT = 16


def build_with(helper: str, *sources: str, flags: Sequence[str] = ()) -> ctypes.CDLL:
    """`helper` is a file in native/, which follows the sources. Raises `BuildError`."""
    library = cpp_extension.load_inline(
        "raw_kernel",
        [],
        [*sources, (_NATIVE / helper).read_text()],
        extra_cuda_cflags=list(flags),
        is_python_module=False,
        no_implicit_headers=True,
    )
    return ctypes.CDLL(library)


class RawKernel:
    def __init__(self, source: str, name: str, options: Sequence[str] = (), *, cooperative: bool = False) -> None:
        self._source, self._name, self._cooperative = source, name, cooperative
        self._flags = list(filter(_KEPT_OPTION.fullmatch, options))
        self.shared_limit = 0

    def launch(self, grid: Sequence[int], block: Sequence[int], shared: int, stream: int, values: list[bytes]) -> None:
        extents = [size for extent in (grid, block) for size in (*extent, 1, 1)[:3]]
        held = [ctypes.create_string_buffer(value.ljust(_WIDEST_ARGUMENT, b"\0")) for value in values]
        if error := self._launcher(
            (ctypes.c_uint * 9)(*extents, shared, self.shared_limit, self._cooperative),
            ctypes.c_void_p(stream),
            (ctypes.c_void_p * len(held))(*map(ctypes.addressof, held)),
        ):
            raise RuntimeError(f"CUDA error: {error.decode()}")

    @cached_property
    def _launcher(self) -> Any:
        naming = f"#define KPROBE_KERNEL {self._name}"
        try:
            launcher = build_with("raw_launch.cu", self._source, naming, flags=self._flags).kprobe_launch
        except BuildError as error:  # NVRTC reads no system header, so it takes source that nvcc refuses
            Stream.runtime.refuse(f"this source for NVRTC: {error.failure.diagnostics[0].message}")
        launcher.restype = ctypes.c_char_p
        return launcher


class TorchKernel:
    """What `torch.cuda._compile_kernel` returns."""

    def __init__(
        self,
        kernel_source: str,
        kernel_name: str,
        compute_capability: str | None = None,
        cuda_include_dirs: Sequence[str] | None = None,
        nvcc_options: Sequence[str] | None = None,
    ) -> None:
        options = [*(nvcc_options or ()), *(f"-I{folder}" for folder in cuda_include_dirs or ())]
        self._kernel = RawKernel(kernel_source, kernel_name, options)

    def __call__(
        self,
        grid: Sequence[int] = (1, 1, 1),
        block: Sequence[int] = (1, 1, 1),
        args: Sequence[Any] | None = None,
        shared_mem: int = 0,
        stream: Stream | None = None,
    ) -> None:
        values = list(map(_as_torch_passes, args or ()))
        self._kernel.launch(grid, block, shared_mem, (stream or current_stream()).cuda_stream, values)

    def set_shared_memory_config(self, shared_mem_bytes: int) -> None:
        self._kernel.shared_limit = max(shared_mem_bytes, 48 << 10)


def _as_torch_passes(argument: Any) -> bytes:
    if isinstance(argument, torch.Tensor):
        return bytes(ctypes.c_void_p(argument.data_ptr()))
    if not isinstance(argument, int | float):
        raise TypeError(f"Unsupported argument type: {type(argument)}")
    return bytes(ctypes.c_int(argument) if isinstance(argument, int) else ctypes.c_double(argument))
