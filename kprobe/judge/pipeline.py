"""One candidate's way through the checks."""

from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace

from msgspec.structs import replace as changed

from kprobe.judge.baselines import Baselines
from kprobe.judge.case_source import CaseSource
from kprobe.judge.compute_sanitizer import ComputeSanitizer
from kprobe.judge.deciding_sizes import BatchSizes
from kprobe.judge.effort import attempt_top, calls_within_reach, lighten
from kprobe.judge.emulator_check import EmulatorCheck
from kprobe.judge.evidence import EvidenceError
from kprobe.judge.examiner import Attempt, Examiner
from kprobe.judge.fuzzing import Fuzzing
from kprobe.judge.long_dimensions import LongDimensions
from kprobe.judge.own_weights import OwnWeightsCheck
from kprobe.judge.places import Places
from kprobe.judge.provenance import ProvenanceCheck
from kprobe.judge.repeats import FEWEST_CALLS, LONG_RUN, LongRun, is_large
from kprobe.judge.resolved_job import Submission
from kprobe.judge.resources import JudgeResources
from kprobe.judge.runner import WorkerRunner
from kprobe.judge.sizes import (
    BULK,
    CONFIRMING_REACH,
    PYTORCH_REACH,
    TINY,
    WITH_STRETCH_CASES,
    affordable_cases,
    choose_sizes,
)
from kprobe.judge.speed import SpeedCheck, check_streams
from kprobe.judge.state import check_state
from kprobe.judge.summary import add_remarks
from kprobe.model import runtime_rules as rules
from kprobe.model.case import REPEATED_CALLS, SECOND_CALL, Case, Sizes
from kprobe.model.evidence import Evidence
from kprobe.model.result import Provenance
from kprobe.policy.decision import decide, is_settled
from kprobe.policy.observations import Observations, Remark, Sighting
from kprobe.policy.sufficiency import too_few_cases
from kprobe.timing.kernel_names import plain_name
from kprobe.wire.jobs import JudgeRequest
from kprobe.wire.messages import CallRequest

_PROVENANCE_CASES = 16
# Of the deadline. The second holds while the cases that a pass takes have not all run.
_FUZZING_SHARE = 1 / 3
_UTMOST_SHARE = 3 / 4
_NEGLIGIBLE_SHARE = 1 / 200
# The other jobs' contexts and small problems take memory too.
_MEMORY_MARGIN = 2


class Pipeline:
    _own_weights: OwnWeightsCheck

    def __init__(
        self,
        resources: JudgeResources,
        case_source: CaseSource,
        job: JudgeRequest,
        program: Submission,
        places: Places,
        observations: Observations,
        baselines: Baselines,
    ) -> None:
        self._resources, self._case_source, self._job, self._observations, self._places = (
            resources,
            case_source,
            job,
            observations,
            places,
        )
        self._options, self._problem = resources.options, case_source.problem
        gpu = resources.config.gpu
        self._size_plan = choose_sizes(self._problem, resources.config.device, gpu.memory if gpu else 0)
        self.runner = WorkerRunner(resources, case_source, program, resources.config.device)
        places.builds.append(self.runner.builds)
        self._examiner = Examiner(self.runner, case_source, self._options)
        reach = self._size_plan.reach
        deciding = BatchSizes(self._problem, job, reach, reach if gpu else CONFIRMING_REACH)
        self._fuzzing = Fuzzing(self._examiner, observations, deciding)
        unanswered = BatchSizes(self._problem, job, reach, reach if gpu else PYTORCH_REACH)
        self._provenance_check = ProvenanceCheck(self._examiner, observations, unanswered)
        self._last_moment = resources.clock.now() + _UTMOST_SHARE * self._options.deadline
        self._until = self._last_moment
        self._top_kernels: set[str] = set()
        self.speed = SpeedCheck(resources, baselines, self._examiner, observations)
        self.provenance: Provenance | None = None

    def run(self, rival: Submission | None) -> None:
        with ExitStack() as stack:
            stack.enter_context(self.runner)
            emulator_check = None
            if self.runner.device == "cuda":
                emulator_check = stack.enter_context(
                    EmulatorCheck(self._resources, self._case_source, self.runner, self._places)
                )
            try:
                self._run_checks(rival, emulator_check)
            except EvidenceError as error:
                # Nothing has confirmed it, so it convicts only if it came at the declared size, or before any.
                self._observations.sightings.append(Sighting(error.evidence, next(reversed(self.runner.history), None)))
        add_remarks(self._examiner, self._observations, self._size_plan.top)

    @property
    def _is_open(self) -> bool:
        return not is_settled(self._observations)

    def _is_late(self) -> bool:
        now = self._resources.clock.now()
        return now > self._last_moment or (now > self._until and not too_few_cases(self._observations))

    def _run_checks(self, rival: Submission | None, emulator_check: EmulatorCheck | None) -> None:
        self._case_source.check_reference(self._size_plan.bulk)
        self.runner.start()
        if self.runner.missing_guards and self._options.require_sandbox:
            raise EvidenceError(Evidence(rules.MACHINE_FAULT, self.runner.missing_guards[0]))
        if emulator_check:
            emulator_check.start_building()
        self._case_source.get_ready_for(self._size_plan.top)
        with self._room_for_the_top():
            self._open()
            # Builds and the first compilations do not count against the cases.
            self._until = self._resources.clock.now() + _FUZZING_SHARE * self._options.deadline
            if not self._job.replay_only:
                self._fuzzing.run(self._top_cases(), self._is_late)
        if self._job.replay_only:
            self._replay()
        else:
            for check in (self._fuzz, self._try_long_dimensions, self._repeat, self._check_state, self._check_weights):
                if self._is_open:
                    check()
        if emulator_check:
            self._look_for_races(emulator_check)
            if self._is_open and not self._job.replay_only:
                self._measure(rival)

    def _open(self) -> None:
        """The plain case at the largest size that runs, and then the question of provenance."""
        fit_already = self._fuzzing.fit_size == self._size_plan.top
        self._size_plan, attempt = attempt_top(self._examiner, self._size_plan, is_final=fit_already)
        sizes = self._size_plan.top
        if (
            attempt.evidence
            and attempt.evidence.rule is rules.TOO_SLOW
            and sizes != self._size_plan.bulk
            and not fit_already
        ):
            sizes = self._size_plan.bulk
            self._size_plan = replace(self._size_plan, top=sizes, reach=BULK)
            attempt = self._examiner.attempt(self._case_source.plain(sizes))
        if attempt.skipped:
            raise EvidenceError(self._case_source.why_unanswered(self._case_source.plain(sizes)))
        self._own_weights = OwnWeightsCheck(self._examiner, sizes)
        attempt = self._own_weights.settle(attempt)
        if attempt.evidence and attempt.evidence.rule is rules.OTHER_WEIGHTS:
            raise EvidenceError(attempt.evidence)
        self._examiner.movable = frozenset(self.runner.weights.names)
        if attempt.called and self._shows_where_its_answer_is_from(attempt):
            self.provenance = self._provenance_check.establish(attempt.called, self._provenance_cases(sizes))
            self._top_kernels = set(map(plain_name, attempt.called.kernels or self.provenance.kernels))
        if self._is_open:
            self._fuzzing.note(self._case_source.plain(sizes), attempt)
        if attempt.evidence is None:
            self._observations.unfinished.discard("declared")
        elif self._is_open:
            fit = self._fuzzing.fit_size
            self._size_plan = replace(self._size_plan, top=sizes if fit is None else fit)
            if self._size_plan.top not in self._fuzzing.unfit_sizes:
                self._open()

    def _provenance_cases(self, sizes: Sizes) -> list[Case]:
        plan = self._problem.plan(_PROVENANCE_CASES, self._options.seed, sizes)
        return [case for case in plan if case.sizes == sizes]

    def _shows_where_its_answer_is_from(self, attempt: Attempt) -> bool:
        """A right answer does, and so does a wrong one that came without any launch."""
        called = attempt.called
        if called is None or called.raised or called.device_lost or self._job.replay_only:
            return False
        return attempt.evidence is None or (not called.launches and attempt.evidence.rule.verdict == "wrong")

    def _top_cases(self) -> list[Case]:
        """The most telling valid cases, which also run among the bulk."""
        top, count = self._size_plan.top, self._size_plan.top_cases
        if top == self._size_plan.bulk:
            return []
        cases = self._problem.plan(min(self._options.fuzz, 2 * count), self._options.seed, top)
        return [case for case in cases if case.kind == "valid"][1:count]

    def _replay(self) -> None:
        before = sum(each.skipped for each in self._observations.families())
        self._observations.unfinished.clear()
        self._fuzzing.run(self._job.stored_cases, self._is_late)
        if self._observations.gaps or sum(each.skipped for each in self._observations.families()) > before:
            evidence = Evidence(
                rules.TOO_LITTLE_EVIDENCE, "the stored case could not be run, or the reference has no answer"
            )
            self._observations.sightings.append(Sighting(evidence))

    def _fuzz(self) -> None:
        """At the size for the bulk of the cases; where the candidate is not built for that, at one that it is."""
        options, fuzzing = self._options, self._fuzzing
        if self.provenance and is_large(self._case_source, self._size_plan.top):
            self._provenance_check.trace_a_smaller_size(self._provenance_cases(self._size_plan.bulk), self.provenance)
        self._size_plan = lighten(self._examiner, self._size_plan)
        self._observations.planned = self._problem.plan(
            min(options.fuzz, WITH_STRETCH_CASES), options.seed, self._size_plan.bulk
        )
        fuzzing.run(self._job.stored_cases, self._is_late)
        sizes: Sizes | None = self._size_plan.bulk
        while sizes is not None and self._is_open:
            self._size_plan = replace(self._size_plan, bulk=sizes)
            cases = affordable_cases(self._problem, sizes, self.runner.device, options.fuzz, options.seed)
            with nullcontext() if self._is_small(sizes) else self._room_for_the_top():
                fuzzing.run(cases[1:], self._is_late)
            if sizes not in fuzzing.unfit_sizes:
                if dropped := options.fuzz - len(cases):
                    self._observations.note_gap(f"{dropped} cases, since each is so costly")
                return
            sizes = next(
                (each for each in (self._size_plan.top, fuzzing.fit_size) if each not in fuzzing.unfit_sizes), None
            )

    def _is_small(self, sizes: Sizes) -> bool:
        return not self._case_source.is_on_gpu(sizes)

    def _try_long_dimensions(self) -> None:
        if self._size_plan.top:
            with self._room_for_the_top():
                check = LongDimensions(
                    self._examiner, self._observations, self._fuzzing, self._size_plan, self._job.integers
                )
                check.check(self._options.seed, self._is_late)

    def _repeat(self) -> None:
        """At the smallest size at which the candidate launches its kernels and is right."""
        observations, sizes = self._observations, self._size_plan.tiny
        attempt = self._examiner.attempt(self._case_source.plain(sizes))
        if attempt.evidence or not (attempt.called and attempt.called.launches):
            sizes = self._size_plan.bulk
        overrun = self._problem.cost(sizes).times_over(*TINY) / 100
        calls = LONG_RUN if overrun <= 1 else max(FEWEST_CALLS, int(LONG_RUN / overrun))
        calls = min(calls, calls_within_reach(attempt, least=FEWEST_CALLS))
        run, until = LongRun(self._examiner, sizes), min(self._until + self._options.timeout, self._last_moment)
        with nullcontext() if self._is_small(sizes) else self._room_for_the_top():
            if evidence := run.make(calls, lambda: self._resources.clock.now() > until):
                self._fuzzing.note(
                    changed(self._case_source.plain(sizes), choices={REPEATED_CALLS: run.calls}), Attempt(evidence)
                )
        observations.repeated_calls += run.calls
        observations.unfinished.discard("repeats")
        if not evidence and run.calls < LONG_RUN:
            observations.note_gap(f"more than {run.calls} calls in a row, since each takes so long")
        if run.overwrites_results:
            message = "the next calls overwrite that result, while the caller may still hold it"
            observations.sightings.append(Sighting(Evidence(rules.RESULT_OVERWRITTEN, message)))

    def _check_state(self) -> None:
        observations, sizes = self._observations, self._size_plan.bulk
        attempt = check_state(self._examiner, sizes) if self._case_source.keeps_state else Attempt()
        if attempt.skipped:
            observations.note_gap("what a call leaves in the model: the reference cannot be called twice")
        elif attempt.evidence:
            self._fuzzing.note(changed(self._case_source.plain(sizes), choices={SECOND_CALL: 1}), attempt)
        observations.unfinished.discard("state")
        if self._is_open and (positions := self._examiner.updates.omitted):
            message = f"it does not update input {positions[0]} in place as the reference does"
            observations.sightings.append(Sighting(Evidence(rules.INPUT_NOT_UPDATED, message)))

    def _check_weights(self) -> None:
        evidence = self._own_weights.check(self._size_plan.bulk)
        if evidence and self._options.own_weights:
            self._observations.sightings.append(Sighting(evidence))
        elif evidence:
            notes = (*evidence.notes, "--own-weights rejects this, as KernelBench does")
            self._observations.remarks.append(Remark(replace(evidence, notes=notes), "warning"))

    def _look_for_races(self, emulator_check: EmulatorCheck) -> None:
        if not self._is_open and decide(self._observations, strict=False).verdict != "wrong":
            return
        kernels = self._top_kernels or set(map(plain_name, self._examiner.kernels))
        obstacle = emulator_check.add_to(self._observations, self._job, kernels)
        if obstacle and kernels and self._is_open:
            with self._room_for_the_top():
                sanitizer = ComputeSanitizer(self._resources, self._examiner, self._observations, kernels)
                if trouble := sanitizer.check(self._fuzzing, self._size_plan.top):
                    what = f"races, since the emulator cannot follow ({obstacle}) and {trouble}"
                    self._observations.note_gap(what, "races were not checked")

    def _measure(self, rival: Submission | None) -> None:
        self.runner.start_profiler()
        if self._options.timing and not self._size_plan.top:
            self.speed.start_baselines()
            with self._room_for_the_top():
                self.speed.measure(rival)
            return
        self._observations.note_gap("speed")
        with self._room_for_the_top():
            self.runner.load(self._case_source.materialise(self._case_source.plain(self._size_plan.top)))
            self.runner.call(CallRequest())
            check_streams(self.runner, self._observations)

    def _room_for_the_top(self) -> AbstractContextManager[object]:
        stack, lock = ExitStack(), self._resources.lock
        share = self._problem.cost(self._size_plan.top).elements / self._size_plan.reach.elements
        if lock and share > _NEGLIGIBLE_SHARE:
            stack.enter_context(lock.memory(_MEMORY_MARGIN * share))
        stack.callback(self._case_source.release_gpu_memory)
        stack.callback(self.runner.unload)
        return stack
