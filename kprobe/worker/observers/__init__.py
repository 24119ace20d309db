"""The routes by which a candidate launches kernels. Each module here watches one, and offers it through `watch`."""

import importlib
import pkgutil
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol

from kprobe.model.coverage import LineState
from kprobe.model.extension import Line
from kprobe.model.fault import Fault
from kprobe.wire.messages import CallRequest
from kprobe.wire.operators import is_capturing
from kprobe.worker.device_model import DeviceModel


class LaunchResult(NamedTuple):
    faults: list[Fault]
    used_tf32: bool = False
    steps: int = 0
    undefined_loads: frozenset[Line] = frozenset()
    lines: tuple[tuple[Line, LineState], ...] = ()


class Emulation(NamedTuple):
    """How to run the kernels of one call on the CPU."""

    progress: int = 0
    """The address of a uint64 that is to grow as the work goes on."""
    most_steps: int = 0
    """Give up past these, unless it is 0."""
    poison: int | None = None
    poisoned_loads: tuple[Line, ...] | None = None
    edges_only: bool = False
    """Run only the first and the last blocks, and look for nothing but stray accesses."""
    allocation_at: Callable[[int], range | None] | None = None
    """The addresses of the tensor that holds one, for a kernel that is given its pointers as integers."""


class KernelExecutor(Protocol):
    """Runs one kernel on the CPU, on the emulated device's memory."""

    def execute(self, *arguments: Any, how: Emulation) -> LaunchResult: ...


class NativeLaunches(Protocol):
    """A device's runtime library, which the builder links into every extension."""

    def count(self) -> int: ...

    def take_names(self) -> list[str]: ...

    def skip(self, skipping: bool) -> None: ...

    def limit_steps(self, limit: int, ends_the_call: bool) -> int: ...

    def take_faults(self) -> list[Fault]: ...

    def take_lines(self) -> Iterable[tuple[Line, LineState]]: ...

    def has_pending_error(self) -> bool: ...


class LaunchObserver:
    """Every launch of the candidate's own kernels passes this, by whichever route. Make one in a process."""

    def __init__(self, *, emulated: bool, progress: int = 0) -> None:
        self.emulated, self.how = emulated, Emulation(progress)
        self.emulated_gpu = DeviceModel(b"", 9, 0, 132, 2048, 32, 227 << 10)
        """An H100, until the runtime's own model takes its place."""
        self.allocation_at: Callable[[int], range | None] | None = None
        self.native: list[NativeLaunches] = []
        self.skipping = self.used_tf32 = self.defines_kernels = False
        self.at_declared_size = True
        self.tuned: dict[str, int] = {}
        """For each autotuned kernel, which configuration won at the declared size, here or in an earlier worker."""
        self.configuration: int | None = None
        self.configurations = 0
        self.forced: dict[Line, str] = {}
        self.undefined_loads: set[Line] = set()
        """These four are the present call's, as in its request and its reply."""
        self.definitions: dict[str, Line] = {}
        self._lines: list[tuple[Line, LineState]] = []
        self.preparations: list[Callable[[], object]] = []
        self.while_compiling: Callable[[], AbstractContextManager[None]] = nullcontext
        self.defer: Callable[[Callable[[], None]], bool] = lambda launch: False
        """Whether an emulated graph is being captured, and has taken the launch for its replays."""
        self._count = self._steps = self._most_steps = 0
        self._names: dict[str, None] = {}
        self._faults: list[Fault] = []
        for module in pkgutil.iter_modules(__path__):
            importlib.import_module(f"{__name__}.{module.name}").watch(self)

    def get_ready(self) -> None:
        """Once the candidate is imported, and before it has a turn on the GPU."""
        while self.preparations:
            self.preparations.pop()()

    def begin_call(self, request: CallRequest) -> None:
        self.how = Emulation(self.how.progress, 0, request.poison, request.poisoned_loads, request.edges_only)
        self.configuration, self.configurations, self.forced, self.undefined_loads = request.configuration, 0, {}, set()
        self.definitions = {}
        self.limit_steps(request.most_steps, not request.outlives_the_cut)

    def admit(self, name: str | None, *, tf32: bool = False) -> bool:
        """A route calls this for each launch, and makes the launch only if it returns true."""
        self._count += 1
        self._names |= {name: None} if name else {}
        # A graph that is captured without its kernels would stay so.
        runs = not self.skipping or is_capturing()
        self.used_tf32 |= tf32 and runs
        return runs

    def emulate(self, executor: KernelExecutor, *arguments: Any) -> None:
        if self.defer(lambda: self.emulate(executor, *arguments) if self.admit(None) else None):
            return
        if not self._faults:  # after a fault, memory holds rubbish that would only raise false ones
            left = max(1, self._most_steps - self._steps) if self._most_steps else 0
            how = self.how._replace(most_steps=left, allocation_at=self.allocation_at)
            result = executor.execute(*arguments, how=how)
            self._steps += result.steps
            self.used_tf32 |= result.used_tf32
            self._faults += result.faults
            self.undefined_loads |= result.undefined_loads
            self._lines += result.lines

    def take_lines(self) -> tuple[tuple[Line, LineState], ...]:
        lines, self._lines = self._lines, []
        return (*lines, *(line for each in self.native for line in each.take_lines()))

    def count(self) -> int:
        """Launches so far, skipped ones too. Cheap: it is read at every traced operator."""
        return self._count + sum(each.count() for each in self.native)

    def take_names(self) -> list[str]:
        """The distinct kernels launched since the last take."""
        names, self._names = self._names, {}
        return [*(name for each in self.native for name in each.take_names()), *names]

    def skip(self, skipping: bool) -> None:
        """While set, launches succeed and do nothing."""
        self.skipping = skipping
        for each in self.native:
            each.skip(skipping)

    def limit_steps(self, limit: int, ends_the_call: bool = True) -> int:
        """An emulator cuts launches short past this effort, unless it is 0. Returns the effort since the last call."""
        steps, self._steps, self._most_steps = self._steps, 0, limit
        return steps + sum(each.limit_steps(limit, ends_the_call) for each in self.native)

    def take_faults(self) -> list[Fault]:
        """What went wrong since the last take, the first fault first."""
        faults, self._faults = self._faults, []
        return [*(fault for each in self.native for fault in each.take_faults()), *faults]
