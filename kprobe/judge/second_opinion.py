"""A GPU shows no race and no stray read that leaves the result intact. The emulator looks for those."""

import threading
import time

from kprobe.judge.casebook import Casebook
from kprobe.judge.court import Court
from kprobe.judge.effort import lighten
from kprobe.judge.evidence import DecisiveError
from kprobe.judge.examiner import Examiner
from kprobe.judge.fuzzing import Fuzzing
from kprobe.judge.places import Places
from kprobe.judge.record import Record
from kprobe.judge.sizes import affordable_cases, choose_sizes
from kprobe.judge.subject import Subject
from kprobe.model import runtime_rules as rules
from kprobe.wire.jobs import Job

_SANITIZER_RULES = frozenset(
    rule.code
    for rule in (rules.OUT_OF_BOUNDS, rules.RACE, rules.MISALIGNED, rules.DIVERGENT_BARRIER, rules.UNJOINED_WORK)
)
_SECONDS = 20.0


class SecondOpinion:
    def __init__(self, court: Court, book: Casebook, on_gpu: Subject, places: Places) -> None:
        self._court, self._book, self._on_gpu, self._places = court, book, on_gpu, places
        self._subject = Subject(court, book, on_gpu.program, "cpu", seconds=min(_SECONDS, court.options.timeout))
        places.builds.append(self._subject.builds)

    def __enter__(self) -> "SecondOpinion":
        return self

    def __exit__(self, *_: object) -> None:
        self._subject.stop()

    def start_building(self) -> None:
        """The emulated build goes into the cache while the GPU runs its cases."""
        for request, _ in self._on_gpu.builds:
            threading.Thread(target=self._court.builder("cpu").build, args=(request,), daemon=True).start()

    def add_to(self, record: Record, job: Job) -> None:
        """Where the GPU has already found the candidate wrong, this can still name the line."""
        if record.verdict not in ("pass", "fragile", "wrong"):
            return
        own = Record(self._places, strict=self._court.options.strict)
        try:
            self._examine(own, record, job)
        except DecisiveError as error:
            own.hold(error.evidence)
        self._subject.stop()
        if not record.adopt(own, _SANITIZER_RULES) and own.is_decided and not record.is_decided:
            record.not_checked.append(f"races and stray reads, since the emulator cannot follow: {own.summary}")
        elif own.not_checked and not record.is_decided:
            record.not_checked.append("races and stray reads in some cases, which the emulator had no time for")

    def _examine(self, own: Record, record: Record, job: Job) -> None:
        problem, options = self._book.problem, self._court.options
        examiner = Examiner(self._subject, self._book, options)
        self._subject.start()
        ladder = lighten(examiner, choose_sizes(problem, "cpu", 0))
        self._subject.construct(ladder.bulk)
        examiner.movable = frozenset(self._subject.weights.names)
        cases = affordable_cases(problem, ladder.bulk, "cpu", options.fuzz, options.seed)
        if record.is_decided or job.replay_only:
            failed = record.failure.case if record.failure else None
            in_reach = failed and problem.cost(failed.sizes).times_over(*ladder.reach) <= 1
            cases = [*([failed] if failed and in_reach else []), *job.stored_cases, cases[0]]
        Fuzzing(examiner, own, ladder, job.integers).run(cases, time.monotonic() + _SECONDS)
