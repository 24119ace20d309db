"""Run a failing case again where that can decide, as cheaply as will do."""

from msgspec.structs import replace

from kprobe.fuzz.instance import InvalidCaseError
from kprobe.judge.evidence import EvidenceError
from kprobe.judge.examiner import Attempt, Examiner
from kprobe.judge.repeats import repeat_until_failure
from kprobe.judge.state import check_state
from kprobe.model import runtime_rules as rules
from kprobe.model.case import REPEATED_CALLS, SECOND_CALL, Case
from kprobe.model.evidence import Evidence

# A core takes some 200 million steps a second.
_FIRST_STEPS = 500_000_000
_MOST_STEPS = 8_000_000_000
_NO_ANSWER = Evidence(rules.UNPROVEN, "the reference has no answer there")


def attempt_any(examiner: Examiner, case: Case) -> Attempt:
    """A case may also stand for a sequence of calls."""
    if REPEATED_CALLS in case.choices:
        return repeat_until_failure(examiner, case)
    return check_state(examiner, case.sizes) if SECOND_CALL in case.choices else examiner.attempt(case)


def is_sequence(case: Case) -> bool:
    return REPEATED_CALLS in case.choices or SECOND_CALL in case.choices


def rerun(examiner: Examiner, first: Evidence, case: Case) -> Evidence | None:
    """The policy's `Rerun`, for a failure that gave the evidence `first`."""
    if is_sequence(case):
        single = rerun(examiner, first, examiner.case_source.plain(case.sizes))
        return single or _evidence_of(attempt_any(examiner, case))
    attempt = examiner.afresh(case, most_steps=_FIRST_STEPS)
    if attempt.called and attempt.evidence and attempt.evidence.rule is rules.TOO_SLOW:
        if proof := _before_the_cut(examiner, first, case, attempt):
            return proof
        if attempt.called.steps <= _MOST_STEPS:
            attempt = examiner.afresh(case, most_steps=_MOST_STEPS)
    return _evidence_of(attempt)


def _before_the_cut(examiner: Examiner, first: Evidence, case: Case, attempt: Attempt) -> Evidence | None:
    """What follows a launch that was cut short works on rubbish, so only the same fault again counts."""
    assert attempt.called
    if seen := examiner.misconduct(replace(attempt.called, raised=None)):  # the cut itself raises
        return seen if seen.is_like(first) else None
    try:
        if first.of_structure and not examiner.case_source.operators(case.sizes).shapes_may_follow_values:
            return examiner.wrong_structure(case)
        return examiner.partial_mismatch(case, _FIRST_STEPS)
    except (EvidenceError, InvalidCaseError):
        return None


def _evidence_of(attempt: Attempt) -> Evidence | None:
    return _NO_ANSWER if attempt.skipped else attempt.evidence
