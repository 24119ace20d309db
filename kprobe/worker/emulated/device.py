"""The emulator behind the device interface."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch

from kprobe.worker.device import Device
from kprobe.worker.emulated.patches import patch_torch
from kprobe.worker.emulated.runtime import Placement, Runtime
from kprobe.worker.emulated.tensors import PretendGpu


class EmulatedDevice(Device):
    """Takes over PyTorch's CPU allocator and `torch.cuda` for good, so a process can have only one."""

    def __init__(self, runtime_library: str, arch: int = 90, progress: int = 0) -> None:
        """`arch` is as in sm_90. The uint64 at `progress` grows with each block that finishes."""
        self.launches = self._runtime = Runtime(runtime_library)
        self._runtime.emulate_device(arch)
        self.model, self.allocation_at = self._runtime.model, self._runtime.allocation_at
        self._runtime.count_blocks_into(progress)
        self._runtime.install_torch_allocator()
        self._mode = PretendGpu(self._runtime)
        self._unjoined = False
        patch_torch(self._runtime, self._mode)

    def active(self) -> AbstractContextManager[object]:
        return self._mode

    def allocate(self, size: int) -> torch.Tensor:
        memory = torch.empty(size, dtype=torch.uint8, device="cpu")
        self._runtime.place(memory.data_ptr(), Placement.DEVICE)
        return memory

    def adopt(self, model: torch.nn.Module) -> None:
        model._apply(self._mode.on_device)

    @contextmanager
    def poisoned(self, word: int) -> Iterator[None]:
        outer = self._runtime.exchange_poison(word & 0xFFFFFFFF)
        try:
            yield
        finally:
            self._runtime.exchange_poison(outer)

    @contextmanager
    def reserving(self) -> Iterator[None]:
        self._runtime.edges_only(True)
        try:
            yield
        finally:
            self._runtime.edges_only(False)

    def run(
        self, call: Callable[[], Any], meanwhile: Callable[[], object], *, cold_cache: bool, head_start: bool
    ) -> tuple[Any, None]:
        stream = self._runtime.current_stream()
        self._runtime.synchronize_device()
        result = call()
        self._unjoined = self._runtime.has_unjoined_work(stream)
        return result, None

    def take_unjoined(self) -> bool:
        unjoined, self._unjoined = self._unjoined, False
        return unjoined
