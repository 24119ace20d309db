"""The emulator behind the device interface."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch

from kprobe.model.extension import Built
from kprobe.model.fault import Fault
from kprobe.worker.emulated.patches import patch_torch
from kprobe.worker.emulated.runtime import Runtime
from kprobe.worker.emulated.tensors import PretendGpu


class EmulatedDevice:
    """Takes over PyTorch's CPU allocator and `torch.cuda` for good, so a process can have only one."""

    def __init__(self, runtime_library: str) -> None:
        self._runtime = Runtime(runtime_library)
        self._runtime.install_torch_allocator()
        self._mode = PretendGpu(self._runtime)
        self._unjoined = False
        patch_torch(self._runtime, self._mode)

    def progress_into(self, address: int) -> None:
        """The uint64 there grows with each block that finishes."""
        self._runtime.count_blocks_into(address)

    def count(self) -> int:
        return int(self._runtime.launch_count())

    def take_names(self) -> list[str]:
        return self._runtime.take_names()

    def skip(self, skipping: bool) -> None:
        self._runtime.skip_launches(skipping)

    def take_faults(self) -> list[Fault]:
        return self._runtime.take_faults()

    def active(self) -> AbstractContextManager[object]:
        return self._mode

    def allocate(self, size: int) -> torch.Tensor:
        return torch.empty(size, dtype=torch.uint8, device="cpu")

    def adopt(self, model: torch.nn.Module) -> None:
        model._apply(self._mode.on_device)

    def watch(self, built: Built) -> None:
        """Nothing to prepare: an emulated library reports to the runtime by itself."""

    @contextmanager
    def poisoned(self, word: int) -> Iterator[None]:
        outer = self._runtime.exchange_poison(word & 0xFFFFFFFF)
        try:
            yield
        finally:
            self._runtime.exchange_poison(outer)

    def run(self, call: Callable[[], Any], *, cold_cache: bool = False, head_start: bool = False) -> tuple[Any, None]:
        stream = self._runtime.current_stream()
        self._runtime.synchronize_device()
        result = call()
        self._unjoined = self._runtime.has_unjoined_work(stream)
        return result, None

    def limit_steps(self, limit: int, ends_the_call: bool) -> int:
        return int(self._runtime.limit_steps(limit, ends_the_call))

    def take_unjoined(self) -> bool:
        unjoined, self._unjoined = self._unjoined, False
        return unjoined

    def is_lost(self) -> bool:
        return False

    def release_memory(self) -> None:
        """The runtime itself gives back all but a little of what is freed."""
