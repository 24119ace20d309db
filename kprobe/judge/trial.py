"""One candidate's way through the checks."""

from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace

from msgspec.structs import replace as changed

from kprobe.judge.baselines import Baselines
from kprobe.judge.brief import Program
from kprobe.judge.carry_over import check_carry_over
from kprobe.judge.casebook import Casebook
from kprobe.judge.compute_sanitizer import ComputeSanitizer
from kprobe.judge.court import Court
from kprobe.judge.deciding_sizes import BatchSizes
from kprobe.judge.effort import attempt_top, calls_within_reach, lighten
from kprobe.judge.evidence import DecisiveError
from kprobe.judge.examiner import Attempt, Examiner
from kprobe.judge.fuzzing import Fuzzing
from kprobe.judge.long_dimensions import LongDimensions
from kprobe.judge.origin import Origin
from kprobe.judge.places import Places
from kprobe.judge.repeats import FEWEST_CALLS, LONG_RUN, LongRun, is_large
from kprobe.judge.second_opinion import SecondOpinion
from kprobe.judge.seeding import Seeding
from kprobe.judge.sizes import (
    BULK,
    CONFIRMING_REACH,
    PYTORCH_REACH,
    TINY,
    WITH_STRETCH_CASES,
    affordable_cases,
    choose_sizes,
)
from kprobe.judge.speed import Speed, check_streams
from kprobe.judge.subject import Subject
from kprobe.judge.summary import add_remarks
from kprobe.model import runtime_rules as rules
from kprobe.model.case import REPEATED_CALLS, SECOND_CALL, Case, Sizes
from kprobe.model.evidence import Evidence
from kprobe.model.result import Provenance
from kprobe.policy.decision import decide, is_settled
from kprobe.policy.observations import Observations, Remark, Sighting
from kprobe.policy.sufficiency import too_few_cases
from kprobe.timing.kernel_names import plain_name
from kprobe.wire.jobs import Job
from kprobe.wire.messages import Call

_PROVENANCE_CASES = 16
# Of the deadline. The second holds while the cases that a pass takes have not all run.
_FUZZING_SHARE = 1 / 3
_UTMOST_SHARE = 3 / 4
_NEGLIGIBLE_SHARE = 1 / 200
# The other jobs' contexts and small problems take memory too.
_MEMORY_MARGIN = 2


class Trial:
    _seeding: Seeding

    def __init__(
        self,
        court: Court,
        book: Casebook,
        job: Job,
        program: Program,
        places: Places,
        observations: Observations,
        baselines: Baselines,
    ) -> None:
        self._court, self._book, self._job, self._observations, self._places = court, book, job, observations, places
        self._options, self._problem = court.options, book.problem
        gpu = court.appointment.gpu
        self._ladder = choose_sizes(self._problem, court.appointment.device, gpu.memory if gpu else 0)
        self.subject = Subject(court, book, program, court.appointment.device)
        places.builds.append(self.subject.builds)
        self._examiner = Examiner(self.subject, book, self._options)
        reach = self._ladder.reach
        deciding = BatchSizes(self._problem, job, reach, reach if gpu else CONFIRMING_REACH)
        self._fuzzing = Fuzzing(self._examiner, observations, deciding)
        unanswered = BatchSizes(self._problem, job, reach, reach if gpu else PYTORCH_REACH)
        self._origin = Origin(self._examiner, observations, unanswered)
        self._last_moment = court.clock.now() + _UTMOST_SHARE * self._options.deadline
        self._until = self._last_moment
        self._top_kernels: set[str] = set()
        self.speed = Speed(court, baselines, self._examiner, observations)
        self.provenance: Provenance | None = None

    def run(self, rival: Program | None) -> None:
        with ExitStack() as stack:
            stack.enter_context(self.subject)
            opinion = None
            if self.subject.device == "cuda":
                opinion = stack.enter_context(SecondOpinion(self._court, self._book, self.subject, self._places))
            try:
                self._hear(rival, opinion)
            except DecisiveError as error:
                # Nothing has confirmed it, so it convicts only if it came at the declared size, or before any.
                self._observations.sightings.append(
                    Sighting(error.evidence, next(reversed(self.subject.history), None))
                )
        add_remarks(self._examiner, self._observations, self._ladder.top)

    @property
    def _is_open(self) -> bool:
        return not is_settled(self._observations)

    def _is_late(self) -> bool:
        now = self._court.clock.now()
        return now > self._last_moment or (now > self._until and not too_few_cases(self._observations))

    def _hear(self, rival: Program | None, opinion: SecondOpinion | None) -> None:
        self._book.check_reference(self._ladder.bulk)
        self.subject.start()
        if self.subject.missing_guards and self._options.require_sandbox:
            raise DecisiveError(Evidence(rules.MACHINE_FAULT, self.subject.missing_guards[0]))
        if opinion:
            opinion.start_building()
        self._book.get_ready_for(self._ladder.top)
        with self._room_for_the_top():
            self._open()
            # Builds and the first compilations do not count against the cases.
            self._until = self._court.clock.now() + _FUZZING_SHARE * self._options.deadline
            if not self._job.replay_only:
                self._fuzzing.run(self._top_cases(), self._is_late)
        if self._job.replay_only:
            self._replay()
        else:
            for check in (self._fuzz, self._try_long_dimensions, self._repeat, self._check_state, self._check_weights):
                if self._is_open:
                    check()
        if opinion:
            self._look_for_races(opinion)
            if self._is_open and not self._job.replay_only:
                self._measure(rival)

    def _open(self) -> None:
        """The plain case at the largest size that runs, and then the question of provenance."""
        fit_already = self._fuzzing.fit_size == self._ladder.top
        self._ladder, attempt = attempt_top(self._examiner, self._ladder, is_final=fit_already)
        sizes = self._ladder.top
        if (
            attempt.evidence
            and attempt.evidence.rule is rules.TOO_SLOW
            and sizes != self._ladder.bulk
            and not fit_already
        ):
            sizes = self._ladder.bulk
            self._ladder = replace(self._ladder, top=sizes, reach=BULK)
            attempt = self._examiner.attempt(self._book.plain(sizes))
        if attempt.skipped:
            raise DecisiveError(self._book.why_unanswered(self._book.plain(sizes)))
        self._seeding = Seeding(self._examiner, sizes)
        attempt = self._seeding.settle(attempt)
        if attempt.evidence and attempt.evidence.rule is rules.OTHER_WEIGHTS:
            raise DecisiveError(attempt.evidence)
        self._examiner.movable = frozenset(self.subject.weights.names)
        if attempt.called and self._shows_where_its_answer_is_from(attempt):
            self.provenance = self._origin.establish(attempt.called, self._provenance_cases(sizes))
            self._top_kernels = set(map(plain_name, attempt.called.kernels or self.provenance.kernels))
        if self._is_open:
            self._fuzzing.note(self._book.plain(sizes), attempt)
        if attempt.evidence is None:
            self._observations.unfinished.discard("declared")
        elif self._is_open:
            fit = self._fuzzing.fit_size
            self._ladder = replace(self._ladder, top=sizes if fit is None else fit)
            if self._ladder.top not in self._fuzzing.unfit_sizes:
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
        top, count = self._ladder.top, self._ladder.top_cases
        if top == self._ladder.bulk:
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
        if self.provenance and is_large(self._book, self._ladder.top):
            self._origin.trace_a_smaller_size(self._provenance_cases(self._ladder.bulk), self.provenance)
        self._ladder = lighten(self._examiner, self._ladder)
        self._observations.planned = self._problem.plan(
            min(options.fuzz, WITH_STRETCH_CASES), options.seed, self._ladder.bulk
        )
        fuzzing.run(self._job.stored_cases, self._is_late)
        sizes: Sizes | None = self._ladder.bulk
        while sizes is not None and self._is_open:
            self._ladder = replace(self._ladder, bulk=sizes)
            cases = affordable_cases(self._problem, sizes, self.subject.device, options.fuzz, options.seed)
            with nullcontext() if self._is_small(sizes) else self._room_for_the_top():
                fuzzing.run(cases[1:], self._is_late)
            if sizes not in fuzzing.unfit_sizes:
                if dropped := options.fuzz - len(cases):
                    self._observations.note_gap(f"{dropped} cases, since each is so costly")
                return
            sizes = next(
                (each for each in (self._ladder.top, fuzzing.fit_size) if each not in fuzzing.unfit_sizes), None
            )

    def _is_small(self, sizes: Sizes) -> bool:
        return not self._book.is_on_gpu(sizes)

    def _try_long_dimensions(self) -> None:
        if self._ladder.top:
            with self._room_for_the_top():
                check = LongDimensions(
                    self._examiner, self._observations, self._fuzzing, self._ladder, self._job.integers
                )
                check.check(self._options.seed, self._is_late)

    def _repeat(self) -> None:
        """At the smallest size at which the candidate launches its kernels and is right."""
        observations, sizes = self._observations, self._ladder.tiny
        attempt = self._examiner.attempt(self._book.plain(sizes))
        if attempt.evidence or not (attempt.called and attempt.called.launches):
            sizes = self._ladder.bulk
        overrun = self._problem.cost(sizes).times_over(*TINY) / 100
        calls = LONG_RUN if overrun <= 1 else max(FEWEST_CALLS, int(LONG_RUN / overrun))
        calls = min(calls, calls_within_reach(attempt, least=FEWEST_CALLS))
        run, until = LongRun(self._examiner, sizes), min(self._until + self._options.timeout, self._last_moment)
        with nullcontext() if self._is_small(sizes) else self._room_for_the_top():
            if evidence := run.make(calls, lambda: self._court.clock.now() > until):
                self._fuzzing.note(
                    changed(self._book.plain(sizes), choices={REPEATED_CALLS: run.calls}), Attempt(evidence)
                )
        observations.repeated_calls += run.calls
        observations.unfinished.discard("repeats")
        if not evidence and run.calls < LONG_RUN:
            observations.note_gap(f"more than {run.calls} calls in a row, since each takes so long")
        if run.overwrites_results:
            message = "the next calls overwrite that result, while the caller may still hold it"
            observations.sightings.append(Sighting(Evidence(rules.RESULT_OVERWRITTEN, message)))

    def _check_state(self) -> None:
        observations, sizes = self._observations, self._ladder.bulk
        attempt = check_carry_over(self._examiner, sizes) if self._book.keeps_state else Attempt()
        if attempt.skipped:
            observations.note_gap("what a call leaves in the model: the reference cannot be called twice")
        elif attempt.evidence:
            self._fuzzing.note(changed(self._book.plain(sizes), choices={SECOND_CALL: 1}), attempt)
        observations.unfinished.discard("state")
        if self._is_open and (positions := self._examiner.updates.omitted):
            message = f"it does not update input {positions[0]} in place as the reference does"
            observations.sightings.append(Sighting(Evidence(rules.INPUT_NOT_UPDATED, message)))

    def _check_weights(self) -> None:
        evidence = self._seeding.check(self._ladder.bulk)
        if evidence and self._options.own_weights:
            self._observations.sightings.append(Sighting(evidence))
        elif evidence:
            notes = (*evidence.notes, "--own-weights rejects this, as KernelBench does")
            self._observations.remarks.append(Remark(replace(evidence, notes=notes), "warning"))

    def _look_for_races(self, opinion: SecondOpinion) -> None:
        if not self._is_open and decide(self._observations, strict=False).verdict != "wrong":
            return
        kernels = self._top_kernels or set(map(plain_name, self._examiner.kernels))
        obstacle = opinion.add_to(self._observations, self._job, kernels)
        if obstacle and kernels and self._is_open:
            with self._room_for_the_top():
                sanitizer = ComputeSanitizer(self._court, self._examiner, self._observations, kernels)
                if trouble := sanitizer.check(self._fuzzing, self._ladder.top):
                    what = f"races, since the emulator cannot follow ({obstacle}) and {trouble}"
                    self._observations.note_gap(what, "races were not checked")

    def _measure(self, rival: Program | None) -> None:
        self.subject.start_profiler()
        if self._options.timing and not self._ladder.top:
            self.speed.start_baselines()
            with self._room_for_the_top():
                self.speed.measure(rival)
            return
        self._observations.note_gap("speed")
        with self._room_for_the_top():
            self.subject.load(self._book.realise(self._book.plain(self._ladder.top)))
            self.subject.call(Call())
            check_streams(self.subject, self._observations)

    def _room_for_the_top(self) -> AbstractContextManager[object]:
        stack, lock = ExitStack(), self._court.lock
        share = self._problem.cost(self._ladder.top).elements / self._ladder.reach.elements
        if lock and share > _NEGLIGIBLE_SHARE:
            stack.enter_context(lock.memory(_MEMORY_MARGIN * share))
        stack.callback(self._book.release_gpu_memory)
        stack.callback(self.subject.unload)
        return stack
