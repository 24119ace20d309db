"""What one judge process keeps from candidate to candidate."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from kprobe.judge.gpu_lock import GpuLock
from kprobe.judge.services import Services
from kprobe.judge.workload_sources import WorkloadSources
from kprobe.model.problem import Problem
from kprobe.project.library import text_of
from kprobe.wire.jobs import JudgeConfig
from kprobe.wire.own_time import OwnTime


class JudgeResources:
    def __init__(self, config: JudgeConfig, services: Services, locks: Path, clock: OwnTime) -> None:
        """`locks` is the folder through which all of the user's judges share the GPUs."""
        self.config, self.options, self.services = config, config.options, services
        self.clock = clock
        self.lock = GpuLock(locks, config.gpu.uuid, clock) if config.gpu else None
        self._case_sources: tuple[object, WorkloadSources] | None = None

    def case_sources(self, problem: Problem) -> WorkloadSources:
        """A batch hands a judge one problem's candidates in a row."""
        key = problem, list(map(text_of, problem.helpers))
        if self._case_sources is None or self._case_sources[0] != key:
            self._case_sources = None  # its answers go before the next ones are made
            self._case_sources = key, WorkloadSources(problem, self.config, self.lock)
        return self._case_sources[1]

    def using_gpu(self) -> AbstractContextManager[None]:
        return self.lock.shared() if self.lock else nullcontext()

    def leaving_gpu(self) -> AbstractContextManager[None]:
        return self.lock.released() if self.lock else nullcontext()
