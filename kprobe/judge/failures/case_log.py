"""Run cases, and note each failure with what confirms it."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from msgspec.structs import replace as changed

from kprobe.fuzz.hooks import hook_of
from kprobe.judge.attempts import Attempt
from kprobe.judge.evidence import from_fault
from kprobe.judge.failures.history import rule_out_history
from kprobe.judge.failures.reruns import attempt_any, is_sequence, rerun
from kprobe.judge.failures.smallest import describe_failure, smallest_failure
from kprobe.judge.runner import Runner
from kprobe.model import runtime_rules as rules
from kprobe.model.case import Case
from kprobe.model.evidence import Evidence
from kprobe.policy.confirmation import Confirmed, OnlyAtOtherSizes, Rerun, confirm
from kprobe.policy.decision import is_settled
from kprobe.policy.observations import Observations, Sighting
from kprobe.policy.sufficiency import LEAST_STRETCH_CASES
from kprobe.sizing.deciding import BatchSizes
from kprobe.sizing.plan import SizePlan

_STRETCH_FAILURES = 3


class CaseLog:
    def __init__(self, runner: Runner, observations: Observations, sizes: SizePlan, deciding: BatchSizes) -> None:
        self._runner, self._observations, self._sizes, self._deciding = runner, observations, sizes, deciding
        self._fragilities: list[Evidence] = []
        self._slow_stretches = 0
        self._launch_errors: set[bool] = set()

    def run(self, cases: Iterable[Case], is_late: Callable[[], bool]) -> None:
        for case in cases:
            if is_settled(self._observations):
                return
            if is_late():
                self._observations.note_gap("some cases: the time for this candidate ran out")
                return
            if case.kind == "stretch" and self._slow_stretches >= LEAST_STRETCH_CASES:
                self._observations.note_gap("further stretch cases, after some that took too long")
            elif case.sizes not in self._sizes.unfit:
                self.note(case, attempt_any(self._runner, case))

    def note(self, case: Case, attempt: Attempt, again: Rerun | None = None) -> None:
        """`again` repeats what was done, where that was more than to attempt the case."""
        if case.kind == "valid" and not is_sequence(case) and again is None:
            attempt = rule_out_history(self._runner, self._observations, case, attempt)
        evidence = attempt.evidence
        if evidence is None:
            self._observations.tally(case, "skipped" if attempt.skipped else "passed")
            self._note_launch_error(case, attempt)
            if attempt.skipped and hook_of(case):
                cases = self._runner.cases
                self._observations.note_gap(f"{cases.generator.describe(case)}: {cases.why_unanswered(case).message}")
        elif case.kind == "stretch" and evidence.rule.proof != "anywhere":
            self._note_stretch(case, evidence, shrinks=True)
        elif evidence.rule.verdict in ("inconclusive", "fragile"):
            self._observations.sightings.append(Sighting(evidence, case))
        else:
            self._note_valid(case, evidence, again)

    def _note_launch_error(self, case: Case, attempt: Attempt) -> None:
        """For a call whose result is right."""
        faults = [each for each in attempt.called.faults if each.kind == "invalid_launch"] if attempt.called else []
        if not (attempt.called and faults):
            return
        # Nearly every kernel with a block for each row fails so on an empty input, which would bury the rare faults.
        is_usual = 0 in case.sizes.values() and self._runner.cases.special.meanings.reduces
        is_fragile = attempt.called.left_error and not is_usual
        if is_fragile in self._launch_errors:
            return
        self._launch_errors.add(is_fragile)
        evidence = from_fault(faults[0]).noting(f"on this input: {self._runner.cases.generator.describe(case)}")
        if is_fragile:
            message = f"it leaves a launch error behind: {evidence.message}"
            evidence = replace(evidence, rule=rules.ERROR_LEFT, message=message)
            failure = describe_failure(self._runner, case, evidence)
            self._observations.sightings.append(Sighting(evidence, case, failure=failure))
        else:
            self._observations.remark(evidence.noting("the result is right all the same"), "warning")

    def _note_valid(self, case: Case, evidence: Evidence, again: Rerun | None) -> None:
        outcome = confirm(case, evidence, self._deciding, again or partial(rerun, self._runner, evidence))
        if isinstance(outcome, OnlyAtOtherSizes):
            self._sizes.unfit.append(case.sizes)
            self._sizes.fallback = outcome.right_at
            self._note_stretch(changed(case, kind="stretch"), evidence, shrinks=again is None)
            return
        failure = None
        if isinstance(outcome, Confirmed):
            self._observations.tally(outcome.case, "failed")
            case, evidence = (case, evidence) if outcome.evidence.is_like(evidence) else outcome
            if again is None and not is_sequence(case):
                case, evidence = smallest_failure(self._runner, case, evidence)
            failure = None if evidence.rule.verdict == "broken" else describe_failure(self._runner, case, evidence)
        self._observations.sightings.append(Sighting(evidence, case, outcome, failure))

    def _note_stretch(self, case: Case, evidence: Evidence, *, shrinks: bool) -> None:
        # Triton refuses a block of no elements, which a size of 0 asks for. That is as good as a check.
        if evidence.rule is rules.TRITON_FAILED and 0 in case.sizes.values():
            evidence = replace(evidence, refusal=True)
        if evidence.rule in (rules.TIMED_OUT, rules.TOO_SLOW):
            self._slow_stretches += 1
        is_telling = evidence.rule.verdict != "inconclusive" and not evidence.refusal
        self._observations.tally(case, "failed" if is_telling else "refused" if evidence.refusal else "skipped")
        is_known = any((evidence.rule, evidence.place) == (each.rule, each.place) for each in self._fragilities)
        if is_telling and not is_known and len(self._fragilities) < _STRETCH_FAILURES:
            self._fragilities.append(evidence)
            if shrinks and not is_sequence(case):
                case, evidence = smallest_failure(self._runner, case, evidence)
            failure = describe_failure(self._runner, case, evidence)
            self._observations.sightings.append(Sighting(evidence, case, failure=failure))
