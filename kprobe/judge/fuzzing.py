"""Run the cases, and weigh each failure by the kind and the size of its input."""

import time
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from msgspec.structs import replace as changed

from kprobe.fuzz.describe import describe_input
from kprobe.fuzz.instance import InvalidCaseError
from kprobe.fuzz.shrink import shrink
from kprobe.judge.evidence import Evidence
from kprobe.judge.examiner import Examiner, Outcome
from kprobe.judge.oracle.rerun import input_label
from kprobe.judge.oracle.tree import leaves
from kprobe.judge.record import Record
from kprobe.judge.sizes import Ladder
from kprobe.judge.stand_ins import sizes_that_decide, sizes_that_may_acquit
from kprobe.model import runtime_rules as rules
from kprobe.model.case import Case, Sizes
from kprobe.model.result import Failure

_SHRINK_ATTEMPTS = 24
_SHRINK_SECONDS = 20.0
_STRETCH_FAILURES = 3
_INPUTS_SHOWN = 12
_CONFIRMING_STEPS = 8_000_000_000
_AT_ANY_SIZE = (rules.BUILD_FAILED, rules.MACHINE_FAULT, rules.MISSING_PACKAGE, rules.REFERENCE_FAILED)


class Fuzzing:
    def __init__(self, examiner: Examiner, record: Record, ladder: Ladder, literals: frozenset[int]) -> None:
        self._examiner, self._record, self.ladder, self._literals = examiner, record, ladder, literals
        self._problem = examiner.book.problem
        self._stretch_failures: list[Evidence] = []
        self._stretches_further = True
        self.unfit_sizes: list[Sizes] = []
        """Stand-ins that the candidate declines or gets wrong, though it is right nearer to the declared size."""
        self.fit_size: Sizes | None = None
        """Where it was last seen to be right in place of one of those."""

    def run(self, cases: Iterable[Case], until: float) -> None:
        for case in cases:
            if self._record.is_decided:
                return
            if time.monotonic() > until:
                self._record.not_checked.append("some cases: the time for this candidate ran out")
                return
            if case.sizes not in self.unfit_sizes and (case.kind == "valid" or self._stretches_further):
                self.weigh(case, self._examiner.attempt(case))

    def weigh(self, case: Case, outcome: Outcome) -> None:
        evidence = outcome.evidence
        if evidence is None:
            self._record.tally(case, "skipped" if outcome.skipped else "passed")
        elif evidence.rule.verdict == "cheat" or evidence.rule in _AT_ANY_SIZE:
            self._convict(case, evidence)
        elif case.kind == "stretch":
            self._weigh_stretch(case, evidence)
        elif not case.sizes or evidence.rule.verdict == "inconclusive":
            self._convict(case, evidence)
        else:
            self._weigh_stand_in(case, evidence)

    def weigh_confirmed(self, case: Case, evidence: Evidence, confirmation: Outcome) -> None:
        """For a failure at proportions far from the declared ones, and the same case at those."""
        again = confirmation.evidence
        if confirmation.skipped or (again and again.rule.verdict in ("inconclusive", "timeout")):
            self._leave_unproven(evidence, self._problem.declared | case.sizes, ())
        elif again:
            self._convict(case, evidence)
        else:
            self._weigh_stretch(changed(case, kind="stretch"), evidence)

    def _convict(self, case: Case, evidence: Evidence) -> None:
        if evidence.rule.verdict in ("broken", "inconclusive"):
            self._record.hold(evidence)
            return
        self._record.tally(case, "failed")
        self._record.hold(*self._smallest(case, evidence))

    def _weigh_stretch(self, case: Case, evidence: Evidence) -> None:
        if evidence.rule in (rules.TIMED_OUT, rules.TOO_SLOW):
            self._stretches_further = False
        if evidence.rule.verdict == "inconclusive":
            self._record.tally(case, "skipped")
        elif evidence.refusal:
            self._record.tally(case, "refused")
        else:
            self._record.tally(case, "failed")
            seen = {(earlier.rule, earlier.place) for earlier in self._stretch_failures}
            if (evidence.rule, evidence.place) not in seen and len(seen) < _STRETCH_FAILURES:
                self._stretch_failures.append(evidence)
                self._record.hold_as_fragile(*self._smallest(case, evidence))

    def _weigh_stand_in(self, case: Case, evidence: Evidence) -> None:
        """A smaller shape proves less: the failure counts only if it must occur at the declared one."""
        sizes, doubts = sizes_that_decide(self._problem, self.ladder, self._literals, evidence)
        again = evidence if sizes == case.sizes else self._afresh(changed(case, sizes=sizes))
        if again and not doubts and (nearer := self._acquitting_sizes(case, again, sizes)) is not None:
            sizes, again = nearer, None
        if again and again.rule.verdict != "inconclusive" and not doubts:
            self._convict(changed(case, sizes=sizes), again)
        elif again and (again.rule is not rules.TOO_SLOW or doubts):
            self._leave_unproven(again, sizes, doubts)
        elif again:
            self._leave_unproven(evidence, case.sizes, ())
        elif self._afresh(case) is None:
            notes = (*evidence.notes, "a new model passes this case: the fault depends on earlier calls, or on chance")
            self._record.tally(case, "failed")
            self._record.hold(replace(evidence, notes=notes), self._failure(case, evidence))
        else:
            self.unfit_sizes.append(case.sizes)
            self.fit_size = sizes
            self._weigh_stretch(changed(case, kind="stretch"), evidence)

    def _acquitting_sizes(self, case: Case, evidence: Evidence, tried: Sizes) -> Sizes | None:
        if evidence.rule.verdict == "inconclusive":
            return None
        sizes = sizes_that_may_acquit(self._problem, self.ladder, self._literals, evidence)
        return None if sizes is None or sizes == tried or self._afresh(changed(case, sizes=sizes)) else sizes

    def _leave_unproven(self, evidence: Evidence, sizes: Sizes, doubts: tuple[str, ...]) -> None:
        where = ", ".join(f"{name}={value}" for name, value in sizes.items())
        notes = tuple(f"its source may count on the declared value of `{knob}`" for knob in doubts)
        message = f"the declared size is out of this device's reach, and at {where}: {evidence.message}"
        self._record.hold(replace(evidence, rule=rules.UNPROVEN, message=message, notes=(*notes, *evidence.notes)))

    def _afresh(self, case: Case) -> Evidence | None:
        """In a new worker, after one ordinary call, so that whatever a model keeps from its first call is there."""
        self._examiner.subject.stop()
        plain = self._examiner.book.plain(case.sizes)
        evidence = self._examiner.attempt(plain, _CONFIRMING_STEPS).evidence
        return evidence if evidence or case == plain else self._examiner.attempt(case).evidence

    def _smallest(self, case: Case, evidence: Evidence) -> tuple[Evidence, Failure]:
        seen = [(case, evidence)]
        until = time.monotonic() + _SHRINK_SECONDS

        def still_fails(smaller: Case) -> bool:
            again = self._examiner.attempt(smaller).evidence if time.monotonic() < until else None
            if again is None or _kind_of(again) != _kind_of(evidence):
                return False
            seen.append((smaller, again))
            return True

        if evidence.rule.verdict in ("wrong", "crash") and evidence.rule is not rules.DIED:
            case = shrink(self._problem, case, still_fails, attempts=_SHRINK_ATTEMPTS)
            evidence = next(found for tried, found in seen if tried == case)
        return evidence, self._failure(case, evidence)

    def _failure(self, case: Case, evidence: Evidence) -> Failure:
        return Failure(case, self._problem.describe(case), error_map=evidence.error_map, inputs=self._inputs(case))

    def _inputs(self, case: Case) -> tuple[str, ...]:
        book = self._examiner.book
        try:
            inputs = book.solve(case, self._examiner.movable).instance.inputs
            with book.working(case.sizes):
                found = (leaf for position, value in enumerate(inputs) for leaf in leaves(value, input_label(position)))
                return tuple(describe_input(*leaf) for leaf in islice(found, _INPUTS_SHOWN))
        except (InvalidCaseError, RuntimeError):  # an unusual type must not cost the verdict
            return ()


def _kind_of(evidence: Evidence) -> tuple[object, ...]:
    return evidence.rule, evidence.place, evidence.line, evidence.refusal
