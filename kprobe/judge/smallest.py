"""The smallest case that shows a fault, and its description."""

import time
from itertools import islice

from kprobe.fuzz.describe import describe_input
from kprobe.fuzz.instance import InvalidCaseError
from kprobe.fuzz.shrink import shrink
from kprobe.judge.examiner import Examiner
from kprobe.judge.oracle.rerun import input_label
from kprobe.model import runtime_rules as rules
from kprobe.model.case import Case
from kprobe.model.evidence import Evidence
from kprobe.model.result import Failure
from kprobe.wire.nested import leaves

_ATTEMPTS = 24
_SECONDS = 20.0
_MOST_STEPS = 500_000_000
_INPUTS_SHOWN = 12


def smallest_failure(examiner: Examiner, case: Case, evidence: Evidence) -> tuple[Case, Evidence]:
    if evidence.rule.verdict not in ("wrong", "crash") or evidence.rule is rules.DIED:
        return case, evidence
    seen = [(case, evidence)]
    until = time.monotonic() + _SECONDS

    def still_fails(smaller: Case) -> bool:
        again = examiner.attempt(smaller, _MOST_STEPS).evidence if time.monotonic() < until else None
        if again is None or not again.is_like(evidence) or _size_is_to_blame(examiner, seen[-1][0], smaller):
            return False
        seen.append((smaller, again))
        return True

    case = shrink(examiner.case_source.problem, case, still_fails, attempts=_ATTEMPTS)
    return case, next(found for tried, found in seen if tried == case)


def _size_is_to_blame(examiner: Examiner, case: Case, smaller: Case) -> bool:
    """A fault that takes special values is another one where the plain values fail too."""
    plain = examiner.case_source.plain(smaller.sizes)
    if case.kind != "valid" or smaller.sizes == case.sizes or (case.family, case.choices) == (plain.family, {}):
        return False
    return examiner.attempt(plain, _MOST_STEPS).evidence is not None


def describe_failure(examiner: Examiner, case: Case, evidence: Evidence) -> Failure:
    description = examiner.case_source.problem.describe(case)
    return Failure(case, description, error_map=evidence.error_map, inputs=_inputs(examiner, case))


def _inputs(examiner: Examiner, case: Case) -> tuple[str, ...]:
    case_source = examiner.case_source
    try:
        inputs = case_source.solve(case, examiner.movable).instance.inputs
        with case_source.working(case.sizes):
            found = (leaf for position, value in enumerate(inputs) for leaf in leaves(value, input_label(position)))
            return tuple(describe_input(*leaf) for leaf in islice(found, _INPUTS_SHOWN))
    except (InvalidCaseError, RuntimeError):  # an unusual type must not cost the verdict
        return ()
