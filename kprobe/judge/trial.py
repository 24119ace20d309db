"""One candidate's way from its file to a verdict."""

import time
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace

from kprobe.judge.baselines import Baselines
from kprobe.judge.carry_over import check_carry_over
from kprobe.judge.casebook import Casebook
from kprobe.judge.court import Court
from kprobe.judge.effort import attempt_top, calls_within_reach, lighten
from kprobe.judge.evidence import DecisiveError, Evidence, from_fault
from kprobe.judge.examiner import Examiner, Outcome
from kprobe.judge.fuzzing import Fuzzing
from kprobe.judge.long_dimensions import LongDimensions
from kprobe.judge.origin import establish_origin, trace_a_stand_in
from kprobe.judge.places import Places
from kprobe.judge.record import Record
from kprobe.judge.repeats import LONG_RUN, is_large, make_long_run
from kprobe.judge.second_opinion import SecondOpinion
from kprobe.judge.seeding import Seeding
from kprobe.judge.sizes import BULK, TINY, affordable_cases, choose_sizes
from kprobe.judge.speed import Speed, check_streams
from kprobe.judge.subject import Program, Subject
from kprobe.model import runtime_rules as rules
from kprobe.model.case import Case, Sizes
from kprobe.model.result import Coverage, Provenance
from kprobe.wire.jobs import Job
from kprobe.wire.messages import Call

_PROVENANCE_CASES = 16
_FUZZING_SHARE = 1 / 3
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
        record: Record,
        baselines: Baselines,
    ) -> None:
        self._court, self._book, self._job, self._record, self._places = court, book, job, record, places
        self._options, self._problem = court.options, book.problem
        gpu = court.appointment.gpu
        self._ladder = choose_sizes(self._problem, court.appointment.device, gpu.memory if gpu else 0)
        self.subject = Subject(court, book, program, court.appointment.device)
        places.builds.append(self.subject.builds)
        self._examiner = Examiner(self.subject, book, self._options)
        self._fuzzing = Fuzzing(self._examiner, record, self._ladder, job.integers)
        self._until = time.monotonic() + _FUZZING_SHARE * self._options.deadline
        self.speed = Speed(court, baselines, self._examiner, record)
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
                self._record.hold(error.evidence)
        self._add_remarks()

    def coverage(self) -> Coverage:
        record, not_checked = self._record, list(self._record.not_checked)
        if self._ladder.top:
            not_checked.append("the declared size, which is out of this device's reach")
        if self._problem.mode == "train":
            not_checked.append("how running statistics are updated")
        if not self._options.backward:
            not_checked.append("the backward pass (--backward checks it)")
        if self.subject.device == "cpu" and "triton" in self.subject.program.text:
            not_checked.append("Triton's other configurations, and races between a load and a store")
        if self.subject.device == "cpu":
            not_checked.append("speed, which needs a GPU")
        return Coverage(
            families=record.families(),
            mode=self._problem.mode,
            declared_sizes=self._problem.declared,
            ran_declared_sizes={} in record.sizes,
            smaller_sizes=tuple(sizes for sizes in record.sizes if sizes),
            repeated_calls=record.repeated_calls,
            backward=self._options.backward,
            not_checked=tuple(not_checked),
        )

    def _hear(self, rival: Program | None, opinion: SecondOpinion | None) -> None:
        record = self._record
        self._book.check_reference(self._ladder.bulk)
        self.subject.start()
        if self.subject.missing_guards and self._options.require_sandbox:
            raise DecisiveError(Evidence(rules.MACHINE_FAULT, self.subject.missing_guards[0]))
        if opinion:
            opinion.start_building()
        self._book.get_ready_for(self._ladder.top)
        with self._room_for_the_top():
            sizes = self._open()
            if not self._job.replay_only:
                self._fuzzing.run(self._top_cases(sizes), self._until)
        if self._job.replay_only:
            self._fuzzing.run(self._job.stored_cases, self._until)
            if record.failure:  # the stored case may have come from there, and only there can it be confirmed
                self._try_long_dimensions()
        else:
            if not record.is_decided and self.provenance and is_large(self._book, sizes):
                trace_a_stand_in(self._examiner, record, self._provenance_cases(self._ladder.bulk), self.provenance)
            if not record.is_decided:
                self._ladder = self._fuzzing.ladder = lighten(self._examiner, self._ladder)
            self._fuzzing.run([*self._job.stored_cases, *self._plan(self._ladder.bulk)[1:]], self._until)
            if self._ladder.bulk in self._fuzzing.unfit_sizes:
                with self._room_for_the_top():
                    self._fuzzing.run(self._plan(sizes)[1:], self._until)
            self._try_long_dimensions()
            if not record.is_decided:
                self._repeat(sizes)
            if not record.is_decided and self._book.keeps_state and self._ladder.bulk not in self._fuzzing.unfit_sizes:
                check_carry_over(self._examiner, record, self._ladder.bulk)
            if not record.is_decided and (positions := self._examiner.updates.omitted):
                message = f"it does not update input {positions[0]} in place as the reference does"
                record.hold_as_fragile(Evidence(rules.INPUT_NOT_UPDATED, message))
            if not record.is_decided and (evidence := self._seeding.check(self._ladder.bulk)):
                if self._options.own_weights:
                    record.hold(evidence)
                else:
                    record.remark(evidence, "warning", "--own-weights rejects this, as KernelBench does")
        if opinion:
            opinion.add_to(record, self._job)
            if not (record.is_decided or self._job.replay_only):
                self._measure(rival, sizes)

    def _open(self) -> Sizes:
        """The plain case at the largest size that runs, and then the question of provenance."""
        self._ladder, outcome = attempt_top(self._examiner, self._ladder)
        self._fuzzing.ladder, sizes = self._ladder, self._ladder.top
        if outcome.evidence and outcome.evidence.rule is rules.TOO_SLOW and sizes != self._ladder.bulk:
            sizes = self._ladder.bulk
            self._ladder = self._fuzzing.ladder = replace(self._ladder, top=sizes, reach=BULK)
            outcome = self._examiner.attempt(self._book.plain(sizes))
        if outcome.skipped:
            raise DecisiveError(self._book.why_unanswered(self._book.plain(sizes)))
        self._seeding = Seeding(self._examiner, sizes)
        outcome = self._seeding.settle(outcome)
        if outcome.evidence and outcome.evidence.rule is rules.OTHER_WEIGHTS:
            raise DecisiveError(outcome.evidence)
        self._examiner.movable = frozenset(self.subject.weights.names)
        if self._shows_where_its_answer_is_from(outcome):
            assert outcome.called
            cases = self._provenance_cases(sizes)
            self.provenance = establish_origin(self._examiner, self._record, self._job, sizes, outcome.called, cases)
        if not self._record.is_decided:
            self._fuzzing.weigh(self._book.plain(sizes), outcome)
        fit, unfit = self._fuzzing.fit_size, self._fuzzing.unfit_sizes
        if sizes in unfit and fit is not None and fit not in unfit:
            self._ladder = replace(self._ladder, top=fit)
            return self._open()
        return sizes

    def _provenance_cases(self, sizes: Sizes) -> list[Case]:
        return [
            case for case in self._problem.plan(_PROVENANCE_CASES, self._options.seed, sizes) if case.sizes == sizes
        ]

    def _shows_where_its_answer_is_from(self, outcome: Outcome) -> bool:
        """A right answer does, and so does a wrong one that came without any launch."""
        called = outcome.called
        if called is None or called.raised or called.device_lost or self._job.replay_only:
            return False
        return outcome.evidence is None or (not called.launches and outcome.evidence.rule.verdict == "wrong")

    def _plan(self, sizes: Sizes) -> list[Case]:
        cases = affordable_cases(self._problem, sizes, self.subject.device, self._options.fuzz, self._options.seed)
        if dropped := self._options.fuzz - len(cases):
            self._record.not_checked.append(f"{dropped} cases, since each is so costly")
        return cases

    def _top_cases(self, sizes: Sizes) -> list[Case]:
        """The most telling valid cases, which also run among the bulk."""
        if sizes == self._ladder.bulk:
            return []
        cases = self._problem.plan(min(self._options.fuzz, 2 * self._ladder.top_cases), self._options.seed, sizes)
        return [case for case in cases if case.kind == "valid"][1 : self._ladder.top_cases]

    def _try_long_dimensions(self) -> None:
        if self._ladder.top and not self._record.is_decided and time.monotonic() < self._until:
            with self._room_for_the_top():
                LongDimensions(self._examiner, self._record, self._fuzzing, self._job.integers).check(
                    self._options.seed
                )

    def _repeat(self, top: Sizes) -> None:
        """At the smallest size at which the candidate launches its kernels and is right."""
        for sizes in (self._ladder.tiny, self._ladder.bulk):
            outcome = self._examiner.attempt(self._book.plain(sizes))
            if outcome.evidence is None and outcome.called and outcome.called.launches:
                break
        else:
            sizes = top
        overrun = self._problem.cost(sizes).times_over(*TINY) / 100
        calls = LONG_RUN if overrun <= 1 else max(4, int(LONG_RUN / overrun))
        calls = min(calls, calls_within_reach(outcome, least=4))
        cases = self._problem.plan(_PROVENANCE_CASES, self._options.seed, sizes) if self._examiner.movable else []
        weighted = next((case for case in cases if case.family.startswith("weights/") and case.kind == "valid"), None)
        with self._room_for_the_top() if sizes == top else nullcontext():
            make_long_run(self._examiner, self._record, sizes, calls, weighted, self._until + self._options.timeout)

    def _measure(self, rival: Program | None, sizes: Sizes) -> None:
        self.subject.start_profiler()
        if self._options.timing and not sizes:
            self.speed.start_baselines()
            with self._room_for_the_top():
                self.speed.measure(rival)
            return
        self._record.not_checked.append("speed")
        with self._room_for_the_top():
            self.subject.load(self._book.realise(self._book.plain(sizes)))
            self.subject.call(Call())
            check_streams(self.subject, self._record)

    def _room_for_the_top(self) -> AbstractContextManager[object]:
        stack, lock = ExitStack(), self._court.lock
        share = self._problem.cost(self._ladder.top).elements / self._ladder.reach.elements
        if lock and share > _NEGLIGIBLE_SHARE:
            began = time.monotonic()
            stack.enter_context(lock.memory(_MEMORY_MARGIN * share))
            self._until += time.monotonic() - began
        stack.callback(self._book.release_gpu_memory)
        stack.callback(self.subject.unload)
        return stack

    def _add_remarks(self) -> None:
        record, examiner = self._record, self._examiner
        if examiner.uses_tf32 and self._options.allow_tf32:
            record.remark(
                Evidence(rules.USES_TF32, "it multiplies matrices in TF32, and is judged at that precision"), "warning"
            )
        if examiner.harmless_launch:
            record.remark(from_fault(examiner.harmless_launch), "warning", "the result is right all the same")
        if unmatched := self.subject.weights.unmatched:
            names = ", ".join(f"`{name}`" for name in unmatched[:6])
            record.remark(Evidence(rules.UNMATCHED_WEIGHTS, f"nothing in it matches the reference's {names}"), "note")
            record.not_checked.append(f"other values of {len(unmatched)} weights, which could not be matched")
        if self._book.weakness:
            record.remark(Evidence(rules.WEAK_PROBLEM, f"the problem is weak: {self._book.weakness}"), "note")
        for sentence in self.subject.missing_guards:
            record.remark(Evidence(rules.WEAK_SANDBOX, sentence), "note")
