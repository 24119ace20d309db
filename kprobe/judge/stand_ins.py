"""Decide whether a failure at a smaller size speaks for a declared size that is out of reach."""

import math
from collections.abc import Iterator, Sequence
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
_MOST_PRODUCTS = (1 << 14, 1 << 12, 1 << 10, 1)
# A size that is no multiple of a kernel's tile shows as one of these, or as a refusal.
_SIGNS_OF_A_TILE = (rules.OUT_OF_BOUNDS, rules.UNINITIALISED, rules.INVALID_LAUNCH, rules.MISALIGNED, rules.DIED)


def sizes_that_decide(
    problem: Problem, ladder: Ladder, literals: frozenset[int], evidence: Evidence
) -> tuple[Sizes, tuple[str, ...]]:
    """The sizes to confirm a failure at, and the knobs whose smaller values could still be its cause."""
    if _is_blind_to_sizes(evidence):
        return ladder.top, ()
    needs = _needs(problem, literals, evidence)
    if (restored := _restored(problem, ladder, needs, _OVERREACHES)) is not None:
        return restored, ()
    return ladder.top, tuple(knob for knob, value in ladder.top.items() if value % needs[knob])


def sizes_that_may_acquit(
    problem: Problem, ladder: Ladder, literals: frozenset[int], evidence: Evidence
) -> Sizes | None:
    """One more try before a conviction, still nearer to the declared sizes."""
    if _is_blind_to_sizes(evidence):
        return None
    wishes = _wishes(
        problem, _needs(problem, literals, evidence), literals if _suggests_a_tile(evidence) else frozenset()
    )
    found = (_restored(problem, ladder, wanted, _OVERREACHES[:2]) for wanted in wishes)
    return next((sizes for sizes in found if sizes is not None), None)


def _is_blind_to_sizes(evidence: Evidence) -> bool:
    return evidence.rule in (rules.RAISED, rules.LOAD_FAILED) and not evidence.refusal


def _suggests_a_tile(evidence: Evidence) -> bool:
    return evidence.refusal or evidence.rule in _SIGNS_OF_A_TILE


def _needs(problem: Problem, literals: frozenset[int], evidence: Evidence) -> Sizes:
    """What each size should be a multiple of, by the numbers in the candidate's source."""
    tiles = _suggests_a_tile(evidence)
    return {
        knob: max((n for n in literals if n > 1 and (n == declared or (tiles and declared % n == 0))), default=1)
        for knob, declared in problem.declared.items()
    }


def _wishes(problem: Problem, needs: Sizes, literals: frozenset[int]) -> Iterator[Sizes]:
    """Multiples that a kernel may need though it never names them, the boldest first.

    It may count on a size's ratio to a setting of the reference, or split a size in two steps, such as 128 parts of 32.
    """
    factors = {n for n in literals if n > 1 and any(declared % n == 0 for declared in problem.declared.values())}
    products = {first * second for first in factors for second in factors}
    for keeps_ratios, most in product((True, False), _MOST_PRODUCTS):
        wanted = {}
        for knob, declared in problem.declared.items():
            settings = [n for n in problem.settings if declared % n == 0]
            tile = max((n for n in products if n <= most and declared % n == 0), default=1)
            wanted[knob] = declared if settings and keeps_ratios else math.lcm(needs[knob], tile, *settings)
        if wanted != needs:
            yield wanted


def _restored(problem: Problem, ladder: Ladder, needs: Sizes, overreaches: Sequence[tuple[int, int]]) -> Sizes | None:
    for overreach, sizes in product(overreaches, (ladder.top, ladder.bulk, ladder.tiny)):
        restored = {knob: value if value % needs[knob] == 0 else needs[knob] for knob, value in sizes.items()}
        restored = {knob: value for knob, value in restored.items() if value != problem.declared[knob]}
        if restored == ladder.top or _is_in_reach(problem, restored, ladder, overreach):
            return restored
    return None


def is_within_overreach(problem: Problem, sizes: Sizes, ladder: Ladder) -> bool:
    """Whether one call at these sizes is worth the wait, where a verdict hangs on it."""
    return _is_in_reach(problem, sizes, ladder, _OVERREACHES[1])


def _is_in_reach(problem: Problem, sizes: Sizes, ladder: Ladder, overreach: tuple[int, int]) -> bool:
    try:
        return problem.cost(sizes).times_over(*map(mul, ladder.reach, overreach)) <= 1
    except InvalidCaseError:
        return False
