"""NVTX ranges, and a record of what the GPU did under them."""

import functools
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

import nvtx
import torch

from kprobe.model.timing import PROBE_RANGE, RANGE_PREFIX
from kprobe.wire.channel import MESSAGE_LIMIT
from kprobe.worker.gpu import GpuDevice

_MOST_TRACE_BYTES = MESSAGE_LIMIT // 2


def nvtx_range(name: str) -> AbstractContextManager[Any]:
    annotation: AbstractContextManager[Any] = nvtx.annotate(name, domain="kprobe")
    return annotation


@contextmanager
def _range(name: str) -> Iterator[None]:
    """CUPTI's records reach torch's profiler without NVTX ranges, so each one is opened for both."""
    with nvtx_range(name), torch.profiler.record_function(RANGE_PREFIX + name):
        yield


@contextmanager
def _profile(keep: Callable[[torch.profiler.profile], None] | None) -> Iterator[None]:
    warnings.filterwarnings("ignore", module="torch.profiler")
    activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities, on_trace_ready=keep):
        yield


@functools.cache
def start_profiler() -> None:
    with _profile(None):
        pass


class Profiler(ExitStack):
    """While entered, records the device's work, with a range around each module call."""

    def __init__(self, model: torch.nn.Module, device: GpuDevice, label: str) -> None:
        super().__init__()
        self._model, self._device, self._label = model, device, label
        self._open: list[ExitStack] = []
        self.trace: str | None = None
        self.is_too_long = False

    def __enter__(self) -> "Profiler":
        self.enter_context(_profile(self._keep))
        # Hooks would make torch.compile recompile, and it runs no submodule as such.
        for name, module in self._model.named_modules() if self._label != "compiled" else ():
            if name and not isinstance(module, torch.jit.ScriptModule):
                self.enter_context(module.register_forward_pre_hook(functools.partial(self._begin, name)))
                self.enter_context(module.register_forward_hook(self._end, always_call=True))
        return self

    def around(self, call: Callable[..., Any], hold_milliseconds: int) -> Callable[..., Any]:
        """Kernels of kprobe's own mark both ends on the current stream, and prove that tracing works."""

        def marked(*inputs: Any) -> Any:
            with _range(PROBE_RANGE):
                self._device.mark(hold_milliseconds)
            with _range("forward"):
                result = call(*inputs)
            with _range(PROBE_RANGE):
                self._device.mark()
            return result

        return marked

    def _begin(self, name: str, *_: Any) -> None:
        self._open.append(ExitStack())
        self._open[-1].enter_context(_range(name))

    def _end(self, *_: Any) -> None:
        self._open.pop().close()

    def _keep(self, profile: torch.profiler.profile) -> None:
        file = Path("kprobe-trace.json")
        profile.export_chrome_trace(str(file))
        self.is_too_long = file.stat().st_size > _MOST_TRACE_BYTES
        self.trace = None if self.is_too_long else file.read_text(errors="replace")
        file.unlink()
