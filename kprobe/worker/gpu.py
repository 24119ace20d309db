"""The device interface on a real GPU."""

import ctypes
from collections.abc import Callable
from contextlib import AbstractContextManager
from time import perf_counter_ns
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from kprobe.model.fault import Fault, FaultKind
from kprobe.wire.gpu_memory import release_gpu_memory
from kprobe.worker.device import Device, Elapsed
from kprobe.worker.guards import GuardedAllocations, Guards

_FLUSH_BYTES = 256 << 20
_CYCLES_PER_MICROSECOND = 2000
_HEAD_START_MICROSECONDS = 400, 4000
_STICKY_ERRORS: dict[str, FaultKind] = {
    "illegal memory access": "out_of_bounds",
    "misaligned address": "misaligned",
    "not supported on global/shared address space": "out_of_bounds",
}


class GpuDevice(Device):
    def __init__(self, runtime_library: str, *, guard_bands: bool = True) -> None:
        """Guard bands would hide an overrun from memcheck."""
        self._has_bands, self.launches = guard_bands, self
        torch.cuda.init()
        self._stream = torch.cuda.current_stream()
        self._start, self._end, self._idle = (torch.cuda.Event(enable_timing=True) for _ in range(3))
        self._synchronize = torch._C._cuda_synchronize
        self._synchronize()
        self._runtime = ctypes.CDLL(runtime_library, ctypes.RTLD_GLOBAL)
        self._runtime.kprobe_launch_count.restype = ctypes.c_uint64
        self._runtime.kprobe_take_kernel_names.restype = ctypes.c_char_p
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._guards = Guards()
        self._flush: torch.Tensor | None = None
        self._skipping = self._lost = self._left_error = False
        self._marks = 0
        self._queueing = 0.0
        """How long the host last took to queue a call, in microseconds."""

    def count(self) -> int:
        return int(self._runtime.kprobe_launch_count()) - self._marks

    def take_names(self) -> list[str]:
        return str(self._runtime.kprobe_take_kernel_names().decode(errors="replace")).splitlines()

    def take_lines(self) -> tuple[()]:
        return ()

    def skip(self, skipping: bool) -> None:
        self._skipping = skipping
        self._runtime.kprobe_skip_launches(int(skipping))

    def take_faults(self) -> list[Fault]:
        if error := self._pending_error():
            self._lost = True
            kinds = [kind for words, kind in _STICKY_ERRORS.items() if words in error]
            return [Fault(kinds[0] if kinds else "device_assert", f"the GPU reports: {error}")]
        faults = []
        if code := self._runtime.kprobe_take_launch_error():
            reason = torch.cuda.cudart().cudaGetErrorString(torch.cuda.cudart().cudaError(code))
            faults.append(Fault("invalid_launch", f"a launch fails: {reason}"))
            self._clear_last_error()
        return faults + self._guards.take_faults()

    def _pending_error(self) -> str | None:
        try:
            self._synchronize()
        except RuntimeError as error:
            return str(error).splitlines()[0].removeprefix("CUDA error: ")
        return None

    def _clear_last_error(self) -> None:
        """PyTorch's next launch would report the candidate's error as its own, and thereby clears it."""
        try:
            torch.zeros(1, device="cuda")
        except RuntimeError:
            self._left_error = True

    def has_pending_error(self) -> bool:
        left, self._left_error = self._left_error, False
        return left

    def count_allocations(self) -> int:
        return int(torch.cuda.memory_stats_as_nested_dict()["allocation"]["all"]["allocated"])

    def is_lost(self) -> bool:
        return self._lost

    def limit_steps(self, limit: int, ends_the_call: bool) -> int:
        return 0

    def allocate(self, size: int) -> torch.Tensor:
        return self._guards.allocate(size) if self._has_bands else torch.empty(size, dtype=torch.uint8, device="cuda")

    def release_memory(self) -> None:
        self._guards.take_faults()
        self._flush = None
        release_gpu_memory()

    def adopt(self, model: torch.nn.Module) -> None:
        model.cuda()

    def poisoned(self, word: int) -> AbstractContextManager[object]:
        return GuardedAllocations(self._guards, word)

    def mark(self, hold_milliseconds: int = 0) -> None:
        if hold_milliseconds:
            torch.cuda._sleep(1000 * hold_milliseconds * _CYCLES_PER_MICROSECOND)
        self._runtime.kprobe_skip_launches(0)
        self._runtime.kprobe_probe_launch(ctypes.c_void_p(self._stream.cuda_stream))
        self.skip(self._skipping)
        self._marks += 1

    def run(
        self, call: Callable[[], Any], meanwhile: Callable[[], object], *, cold_cache: bool, head_start: bool
    ) -> tuple[Any, Elapsed]:
        stream = self._stream
        torch.cuda.set_stream(stream)
        self._synchronize()
        if cold_cache:
            self._driver.cuCtxResetPersistingL2Cache()  # lines that a candidate has pinned would survive the flush
        if head_start:
            least, most = _HEAD_START_MICROSECONDS
            torch.cuda._sleep(int(_CYCLES_PER_MICROSECOND * min(most, least + 2 * self._queueing)))
        if cold_cache:
            self._flush_cache()
        if not head_start:
            self._synchronize()
        self._start.record(stream)
        began = perf_counter_ns()
        result = call()
        self._end.record(stream)
        if head_start:
            meanwhile()
        else:  # with one, a call that waits for the device would stretch it further and further
            self._queueing = (perf_counter_ns() - began) / 1e3
        self._synchronize()
        ended = perf_counter_ns()
        self._idle.record(stream)
        self._idle.synchronize()
        device, overhang = self._start.elapsed_time(self._end), self._end.elapsed_time(self._idle)
        return result, Elapsed(1e3 * device, (ended - began) / 1e3, 1e3 * overhang)

    def _flush_cache(self) -> None:
        with _disable_current_modes():
            if self._flush is None:
                self._flush = torch.empty(_FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")
            self._flush.zero_()
