"""What one judge process keeps from candidate to candidate."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from kprobe.fuzz.case_generator import read_reference
from kprobe.judge.case_source import CaseSource
from kprobe.judge.gpu_lock import GpuLock
from kprobe.judge.services import Services
from kprobe.wire.jobs import JudgeConfig
from kprobe.wire.own_time import OwnTime


class JudgeResources:
    def __init__(self, config: JudgeConfig, services: Services, locks: Path, clock: OwnTime) -> None:
        """`locks` is the folder through which all of the user's judges share the GPUs."""
        self.config, self.options, self.services = config, config.options, services
        self.clock = clock
        self.lock = GpuLock(locks, config.gpu.uuid, clock) if config.gpu else None
        self._case_source: tuple[tuple[Path, tuple[str, ...]], CaseSource] | None = None

    def case_source(self, reference: Path, helpers: tuple[Path, ...]) -> CaseSource:
        """A batch hands a judge one problem's candidates in a row, so the last case source is the one worth keeping."""
        key = reference, tuple(map(read_reference, (reference, *helpers)))
        if self._case_source is None or self._case_source[0] != key:
            self._case_source = None
            self._case_source = key, CaseSource(reference, self.config, self.lock, helpers)
        return self._case_source[1]

    def using_gpu(self) -> AbstractContextManager[None]:
        return self.lock.shared() if self.lock else nullcontext()

    def leaving_gpu(self) -> AbstractContextManager[None]:
        return self.lock.released() if self.lock else nullcontext()
