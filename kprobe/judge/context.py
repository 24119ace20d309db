"""What a check is given to work with."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass

from kprobe.fuzz.case_generator import WITH_STRETCH_CASES
from kprobe.judge.baselines import Baselines
from kprobe.judge.failures.case_log import CaseLog
from kprobe.judge.places import Places
from kprobe.judge.resources import JudgeResources
from kprobe.judge.runner import Runner
from kprobe.model.case import Case, Sizes
from kprobe.policy.decision import is_settled
from kprobe.policy.observations import Observations
from kprobe.policy.sufficiency import LEAST_VALID_CASES, too_few_cases
from kprobe.project.resolved import ResolvedTask
from kprobe.sizing.budgets import CONFIRMING, Budget
from kprobe.sizing.deciding import BatchSizes
from kprobe.sizing.plan import plan_sizes
from kprobe.wire.jobs import JudgeRequest

_NEGLIGIBLE_SHARE = 1 / 200
FEWEST_CASES = 3
# The other jobs' contexts and small problems take memory too.
_MEMORY_MARGIN = 1.5


@dataclass
class Judging:
    """What all the workloads of one candidate share."""

    resources: JudgeResources
    baselines: Baselines
    job: JudgeRequest
    task: ResolvedTask
    places: Places
    observations: Observations
    last_moment: float


class CheckContext:
    def __init__(self, judging: Judging, runner: Runner, stored: list[Case], share: float, *, is_last: bool) -> None:
        """For one workload, which gets that `share` of the cases and of the time for them."""
        self.judging, self.runner, self.stored_cases, self.share, self.is_last = judging, runner, stored, share, is_last
        self.resources, self.job, self.observations = judging.resources, judging.job, judging.observations
        self.cases, self.options, gpu = runner.cases, runner.options, judging.resources.config.gpu
        self.sizes = plan_sizes(self.cases.generator.space, gpu.memory if gpu else None)
        # Of the workloads that are out of the emulator's reach, the first and the last stand for the others.
        is_later = not is_last and any({} not in each.sizes for each in self.observations.workloads[:-1])
        if self.sizes.largest and is_later and not gpu:
            self.sizes.largest = self.sizes.fuzz
        fewest = min(WITH_STRETCH_CASES if share >= 1 / 2 else FEWEST_CASES, self.options.fuzz)
        self._reach, self.case_count = self.sizes.reach, max(1, fewest, round(share * self.options.fuzz))
        self.log = CaseLog(runner, self.observations, self.sizes, self.deciding_sizes(CONFIRMING))
        self.is_primary = self.observations.provenance is None
        """Whether the checks that run only once run on this workload."""
        self.until = judging.last_moment
        """When the time for cases is over, if enough have run for a pass."""
        judging.places.seen.append(runner.seen)
        self.kernels: set[str] = set()
        """The plain names of those that run at the largest size."""

    @property
    def is_open(self) -> bool:
        return not is_settled(self.observations)

    @property
    def wants_stretch_cases(self) -> bool:
        return self.options.fuzz > LEAST_VALID_CASES

    def is_late(self) -> bool:
        now = self.resources.clock.now()
        return now > self.judging.last_moment or (now > self.until and not too_few_cases(self.observations))

    def try_cases(self, cases: Iterable[Case]) -> None:
        self.log.run(cases, self.is_late)

    def deciding_sizes(self, on_emulator: Budget) -> BatchSizes:
        utmost = on_emulator if "steps" in self.runner.capabilities else self._reach
        return BatchSizes(self.sizes.space, self.job, self._reach, utmost, bool(self.cases.problem.operator))

    def room(self, sizes: Sizes | None = None) -> AbstractContextManager[object]:
        """Holds the GPU's memory that the largest size takes, unless `sizes` are too small to need any."""
        stack, lock = ExitStack(), self.resources.lock
        if sizes is None or self.cases.is_on_gpu(sizes):
            share = self.cases.generator.cost(self.sizes.largest).elements / self.sizes.reach.elements
            if lock and share > _NEGLIGIBLE_SHARE:
                stack.enter_context(lock.memory(_MEMORY_MARGIN * share))
            stack.callback(self.cases.release_gpu_memory)
            stack.callback(self.runner.model.unload)
        return stack
