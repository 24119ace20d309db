"""A failure at a size that the problem never declared proves nothing until it recurs at one that decides."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from kprobe.model import runtime_rules as rules
from kprobe.model.case import Case, Sizes
from kprobe.model.evidence import Evidence

Rerun = Callable[[Case], Evidence | None]
"""Runs a case in a new worker. None means that it is right; one that cannot be run gives inconclusive evidence."""

# A larger size brings these about by itself, so they bear out no other failure.
_SIGNS_OF_STRAIN = (rules.TIMED_OUT, rules.DIED)
_OUT_OF_REACH = "the declared size is out of this device's reach"


class Confirmed(NamedTuple):
    case: Case
    evidence: Evidence


class OnlyAtOtherSizes(NamedTuple):
    right_at: Sizes


class Unproven(NamedTuple):
    reason: str


Confirmation = Confirmed | OnlyAtOtherSizes | Unproven


class DecidingSizes(Protocol):
    """Those that differ from the declared ones in nothing that the candidate can have counted on."""

    def decides(self, sizes: Sizes, evidence: Evidence) -> bool: ...

    def in_reach(self, case: Case, evidence: Evidence) -> Iterator[Sizes]:
        """The ones to try for this failure, the best first."""

    def with_batch_of(self, sizes: Sizes, other: Sizes) -> Sizes:
        """`sizes`, with no batch larger than in `other`."""


def confirm(case: Case, evidence: Evidence, sizes: DecidingSizes, rerun: Rerun) -> Confirmation:
    """For a failure on a valid case."""
    if evidence.rule.proof == "anywhere" or sizes.decides(case.sizes, evidence):
        return Confirmed(case, evidence)
    outcome = _at_deciding_sizes(case, evidence, sizes, rerun)
    return Confirmed(case, evidence) if isinstance(outcome, Unproven) and evidence.at_any_size else outcome


def _at_deciding_sizes(case: Case, evidence: Evidence, sizes: DecidingSizes, rerun: Rerun) -> Confirmation:
    reason = _OUT_OF_REACH
    for deciding in sizes.in_reach(case, evidence):
        there = replace(case, sizes=deciding)
        again = rerun(there)
        if again is None:
            shorter = sizes.with_batch_of(case.sizes, deciding)
            if shorter == case.sizes or rerun(replace(case, sizes=shorter)):
                return OnlyAtOtherSizes(deciding)
            reason = f"{_OUT_OF_REACH} with a batch that is large enough to show it"
            continue
        if again.rule.verdict != "inconclusive" and (again.rule not in _SIGNS_OF_STRAIN or again.rule is evidence.rule):
            return confirm(there, again, sizes, rerun)
        if again.rule is not rules.TOO_SLOW:
            reason = f"a run at the declared size tells nothing ({again.message})"
    return Unproven(reason)
