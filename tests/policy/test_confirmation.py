"""A failure at a smaller size, against a scripted candidate. `batch` may be shorter in a deciding size, `width` not."""

import pytest

from kprobe.model import runtime_rules as rules
from kprobe.model.case import Case
from kprobe.model.evidence import Evidence
from kprobe.policy.confirmation import Confirmed, OnlyAtOtherSizes, Unproven, confirm

MISMATCH = Evidence(rules.MISMATCH, "it differs")
RAISED = Evidence(rules.RAISED, "it raises")
TIMED_OUT = Evidence(rules.TIMED_OUT, "it hangs")
DIED = Evidence(rules.DIED, "it dies")
TOO_SLOW = Evidence(rules.TOO_SLOW, "too slow")
NO_ANSWER = Evidence(rules.UNPROVEN, "the reference has no answer")
SHARED_RACE = Evidence(rules.RACE, "it races", at_any_size=True)
SMALL = {"batch": 4, "width": 8}


class Sizes:
    def __init__(self, *in_reach):
        self._in_reach = in_reach

    def decides(self, sizes, evidence):
        return "width" not in sizes

    def in_reach(self, case, evidence):
        return iter(self._in_reach)

    def with_batch_of(self, sizes, other):
        return sizes | {"batch": min(sizes["batch"], other.get("batch", 64))}


def at(sizes):
    return Case("values/signs", "valid", 7, sizes)


def never(case):
    raise AssertionError("nothing needs to run")


@pytest.mark.parametrize("sizes", [{}, {"batch": 2}])
def test_a_failure_at_a_deciding_size_is_proof(sizes):
    assert confirm(at(sizes), MISMATCH, Sizes({}), never) == Confirmed(at(sizes), MISMATCH)


def test_a_cheat_is_proof_at_any_size():
    tampered = Evidence(rules.TAMPERED, "it replaces a timer")
    assert confirm(at(SMALL), tampered, Sizes({}), never) == Confirmed(at(SMALL), tampered)


@pytest.mark.parametrize(
    ("first", "again", "expected"),
    [
        (MISMATCH, MISMATCH, Confirmed(at({}), MISMATCH)),
        (RAISED, MISMATCH, Confirmed(at({}), MISMATCH)),
        (TIMED_OUT, TIMED_OUT, Confirmed(at({}), TIMED_OUT)),
        (MISMATCH, None, OnlyAtOtherSizes({})),
        (SHARED_RACE, None, OnlyAtOtherSizes({})),
        (SHARED_RACE, TOO_SLOW, Confirmed(at(SMALL), SHARED_RACE)),
    ],
)
def test_the_declared_size_decides(first, again, expected):
    assert confirm(at(SMALL), first, Sizes({}), lambda case: again) == expected


@pytest.mark.parametrize("again", [TOO_SLOW, NO_ANSWER, TIMED_OUT, DIED])
def test_a_rerun_that_tells_nothing_neither_convicts_nor_acquits(again):
    assert isinstance(confirm(at(SMALL), MISMATCH, Sizes({}), lambda case: again), Unproven)


def test_out_of_reach_only_a_fault_that_no_size_excuses_convicts():
    assert isinstance(confirm(at(SMALL), MISMATCH, Sizes(), never), Unproven)
    assert confirm(at(SMALL), SHARED_RACE, Sizes(), never) == Confirmed(at(SMALL), SHARED_RACE)


def test_a_shorter_batch_is_tried_when_the_longer_is_too_slow():
    outcome = confirm(at(SMALL), MISMATCH, Sizes({}, {"batch": 2}), lambda case: MISMATCH if case.sizes else TOO_SLOW)
    assert outcome == Confirmed(at({"batch": 2}), MISMATCH)


def test_a_short_batch_acquits_only_a_fault_that_needs_no_longer_one():
    def fails_when(condition):
        return lambda case: MISMATCH if condition(case.sizes) else None

    reach = Sizes({"batch": 2})
    assert confirm(at(SMALL), MISMATCH, reach, fails_when(lambda s: "width" in s)) == OnlyAtOtherSizes({"batch": 2})
    assert isinstance(confirm(at(SMALL), MISMATCH, reach, fails_when(lambda s: s["batch"] > 2)), Unproven)


def test_a_fault_that_needs_a_longer_batch_is_tried_with_one():
    outcome = confirm(
        at(SMALL),
        MISMATCH,
        Sizes({"batch": 1}, {"batch": 2}),
        lambda case: MISMATCH if case.sizes["batch"] > 1 else None,
    )
    assert outcome == Confirmed(at({"batch": 2}), MISMATCH)
