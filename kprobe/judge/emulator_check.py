"""A GPU shows no race and no stray read that leaves the result intact. The emulator looks for those."""

import threading

from kprobe.judge.case_source import CaseSource
from kprobe.judge.deciding_sizes import BatchSizes
from kprobe.judge.effort import lighten
from kprobe.judge.evidence import EvidenceError
from kprobe.judge.examiner import Examiner
from kprobe.judge.fuzzing import Fuzzing
from kprobe.judge.places import Places
from kprobe.judge.resources import JudgeResources
from kprobe.judge.runner import WorkerRunner
from kprobe.judge.sizes import ON_CPU, affordable_cases, choose_sizes
from kprobe.model import runtime_rules as rules
from kprobe.model.verdict import is_accepted
from kprobe.policy.decision import decide, is_settled
from kprobe.policy.observations import Observations, Sighting
from kprobe.policy.proof import weigh
from kprobe.timing.kernel_names import plain_name
from kprobe.wire.jobs import JudgeRequest

_SANITIZER_RULES = (rules.OUT_OF_BOUNDS, rules.RACE, rules.MISALIGNED, rules.DIVERGENT_BARRIER, rules.UNJOINED_WORK)
_SECONDS = 20.0


class EmulatorCheck:
    def __init__(
        self, resources: JudgeResources, case_source: CaseSource, on_gpu: WorkerRunner, places: Places
    ) -> None:
        self._resources, self._case_source, self._on_gpu = resources, case_source, on_gpu
        self._runner = WorkerRunner(
            resources, case_source, on_gpu.program, "cpu", seconds=min(_SECONDS, resources.options.timeout)
        )
        self._examiner = Examiner(self._runner, case_source, resources.options)
        places.builds.append(self._runner.builds)

    def __enter__(self) -> "EmulatorCheck":
        return self

    def __exit__(self, *details: object) -> None:
        self._runner.__exit__(*details)

    def start_building(self) -> None:
        """The emulated build goes into the cache while the GPU runs its cases."""
        for request, _ in self._on_gpu.builds:
            threading.Thread(target=self._resources.services.build, args=("cpu", request), daemon=True).start()

    def add_to(self, observations: Observations, job: JudgeRequest, kernels: set[str]) -> str | None:
        """Returns why the emulator could not follow these kernels, if it could not.

        Where the GPU has already found the candidate wrong, this can still name the line.
        """
        own = Observations(unfinished=set())
        try:
            self._examine(own, observations, job)
        except EvidenceError as error:
            own.sightings.append(Sighting(error.evidence))
        self._runner.stop()
        proven = [each for each in own.sightings if _adds_to_the_gpus(each, is_settled(observations))]
        observations.sightings[:0] = proven
        if is_settled(own):
            return decide(own, strict=False).summary
        if missed := kernels - set(map(plain_name, self._examiner.kernels)):
            return f"`{min(missed)}` does not run at the sizes in its reach"
        if not any(each.kind == "valid" and each.passed for each in own.families()):
            return "it passes no valid case there"
        if own.gaps:
            observations.note_gap("races and stray reads in some cases, which the emulator had no time for")
        return None

    def _examine(self, own: Observations, observations: Observations, job: JudgeRequest) -> None:
        problem, options, examiner = self._case_source.problem, self._resources.options, self._examiner
        self._runner.renewal = self._on_gpu.renewal
        self._runner.start()
        size_plan = lighten(examiner, choose_sizes(problem, "cpu", 0))
        self._runner.construct(size_plan.bulk)
        examiner.movable = frozenset(self._runner.weights.names)
        cases = affordable_cases(problem, size_plan.bulk, "cpu", options.fuzz, options.seed)
        if is_settled(observations) or job.replay_only:
            failure = decide(observations, strict=False).failure
            in_reach = failure and problem.cost(failure.case.sizes).times_over(*size_plan.reach) <= 1
            cases = [*([failure.case] if failure and in_reach else []), *job.stored_cases, cases[0]]
        until = self._resources.clock.now() + _SECONDS
        Fuzzing(examiner, own, BatchSizes(problem, job, ON_CPU, ON_CPU)).run(
            cases, lambda: self._resources.clock.now() > until
        )


def _adds_to_the_gpus(sighting: Sighting, is_rejected: bool) -> bool:
    weighed = weigh(sighting)
    if weighed is None or weighed.evidence.rule not in _SANITIZER_RULES:
        return False
    return not (is_rejected and is_accepted(weighed.verdict))
