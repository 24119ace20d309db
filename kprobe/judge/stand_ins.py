"""Decide whether a failure at a smaller size speaks for a declared size that is out of reach."""

from itertools import product
from operator import mul

from kprobe.fuzz.instance import InvalidCaseError
from kprobe.fuzz.problem import Problem
from kprobe.judge.evidence import Evidence
from kprobe.judge.sizes import Ladder
from kprobe.model import runtime_rules as rules
from kprobe.model.case import Sizes

# Times the device's reach, in elements and in operations. Only a long wait stands in the way of the second.
_OVERREACHES = ((4, 4), (4, 24), (4, 100))
# A size that is no multiple of a kernel's tile shows as one of these, or as a refusal.
_SIGNS_OF_A_TILE = (rules.OUT_OF_BOUNDS, rules.UNINITIALISED, rules.INVALID_LAUNCH, rules.MISALIGNED, rules.DIED)


def sizes_that_decide(
    problem: Problem, ladder: Ladder, literals: frozenset[int], evidence: Evidence | None
) -> tuple[Sizes, tuple[str, ...]]:
    """The sizes to confirm a failure at, and the knobs whose smaller values could still be its cause."""
    if evidence and evidence.rule in (rules.RAISED, rules.LOAD_FAILED) and not evidence.refusal:
        return ladder.top, ()
    tiles = evidence is None or evidence.refusal or evidence.rule in _SIGNS_OF_A_TILE
    needs = {
        knob: max((n for n in literals if n > 1 and (n == declared or (tiles and declared % n == 0))), default=1)
        for knob, declared in problem.declared.items()
    }
    for overreach, sizes in product(_OVERREACHES, (ladder.top, ladder.bulk, ladder.tiny)):
        restored = {knob: value if value % needs[knob] == 0 else needs[knob] for knob, value in sizes.items()}
        restored = {knob: value for knob, value in restored.items() if value != problem.declared[knob]}
        if restored == ladder.top or _is_in_reach(problem, restored, ladder, overreach):
            return restored, ()
    return ladder.top, tuple(knob for knob, value in ladder.top.items() if value % needs[knob])


def is_within_overreach(problem: Problem, sizes: Sizes, ladder: Ladder) -> bool:
    """Whether one call at these sizes is worth the wait, where a verdict hangs on it."""
    return _is_in_reach(problem, sizes, ladder, _OVERREACHES[1])


def _is_in_reach(problem: Problem, sizes: Sizes, ladder: Ladder, overreach: tuple[int, int]) -> bool:
    try:
        return problem.cost(sizes).times_over(*map(mul, ladder.reach, overreach)) <= 1
    except InvalidCaseError:
        return False
