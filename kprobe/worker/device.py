"""The one interface that the GPU and the emulator both implement."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol

import torch

from kprobe.worker.observers import NativeLaunches


class Elapsed(NamedTuple):
    """One call's times in microseconds, and the device work that it left running."""

    device: float
    wall: float
    unjoined: float


class Device(Protocol):
    launches: NativeLaunches

    def active(self) -> AbstractContextManager[object]:
        """Entered around all of the candidate's code: its import, its constructor and its calls."""
        return nullcontext()

    def allocate(self, size: int) -> torch.Tensor:
        """`size` bytes (uint8) of device memory, in a storage of their own whose bounds are watched."""

    def adopt(self, model: torch.nn.Module) -> None:
        """Move a model's parameters and buffers to the device."""

    def poisoned(self, word: int) -> AbstractContextManager[object]:
        """While entered, memory that nobody has written (`torch.empty`, shared memory) repeats this 32-bit word."""

    def reserving(self) -> AbstractContextManager[object]:
        """While entered, an emulator only reserves huge tensors, and runs the first and last blocks of each launch."""
        return nullcontext()

    def run(
        self, call: Callable[[], Any], meanwhile: Callable[[], object], *, cold_cache: bool, head_start: bool
    ) -> tuple[Any, Elapsed | None]:
        """Make one call and wait for all of its work. An emulator gives no times.

        With a head start only the device's time counts, so the host spends that wait on `meanwhile`.
        """

    def take_unjoined(self) -> bool:
        """Whether the last call is known to have left work on a stream that nothing waited for."""
        return False

    def count_allocations(self) -> int:
        """Of GPU memory by PyTorch, so far."""
        return 0

    def is_lost(self) -> bool:
        """Whether a fault has left the device unusable for this process."""
        return False

    def release_memory(self) -> None:
        """Give cached memory back, for other processes to use."""
        return
