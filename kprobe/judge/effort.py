"""Smaller sizes for a candidate that gives the emulator far more to do than the reference's cost suggests.

A thousand threads for each output, or a row summed anew for each element, can do that. Effort is counted in the
emulator's steps, never by the clock, so a seed still gives the same cases.
"""

from dataclasses import replace

from kprobe.judge.examiner import Attempt, Examiner
from kprobe.judge.sizes import SizePlan
from kprobe.model import runtime_rules as rules
from kprobe.model.case import Sizes

# For one call. A core takes some 200 million steps a second.
_DECLARED_STEPS = 1_000_000_000
_TOP_STEPS = 250_000_000
_BULK_STEPS = 20_000_000
_TINY_STEPS = 2_000_000
_MOST_DESCENTS = 5


def attempt_top(examiner: Examiner, size_plan: SizePlan, *, is_final: bool) -> tuple[SizePlan, Attempt]:
    """The plain case at the largest size that is worth the wait, and the plan with that size at its top.

    The top `is_final` where the candidate is not built for a smaller size.
    """
    plain = examiner.case_source.plain
    if is_final:
        return replace(size_plan, top_cases=1), examiner.attempt(plain(size_plan.top))
    most_steps = _TOP_STEPS if size_plan.top else _DECLARED_STEPS
    outcome = examiner.attempt(plain(size_plan.top), most_steps)
    # To be cut short can also end a process.
    was_lost = outcome.evidence and outcome.evidence.rule is rules.DIED and examiner.runner.device == "cpu"
    if was_lost or _steps(outcome) > most_steps:
        top = _lighter(examiner, size_plan.top, _TOP_STEPS)
        bulk = min(top, size_plan.bulk, key=lambda sizes: examiner.case_source.problem.cost(sizes).elements)
        size_plan, outcome = replace(size_plan, top=top, bulk=bulk), examiner.attempt(plain(top))
    return replace(size_plan, top_cases=min(size_plan.top_cases, calls_within_reach(outcome, least=2))), outcome


def calls_within_reach(outcome: Attempt, *, least: int) -> int:
    """How many calls like this one are worth the wait."""
    return max(least, _DECLARED_STEPS // (1 + _steps(outcome)))


def lighten(examiner: Examiner, size_plan: SizePlan) -> SizePlan:
    """The two sizes at which the candidate is called many times."""
    if examiner.runner.device != "cpu":
        return size_plan
    tiny = _lighter(examiner, size_plan.tiny, _TINY_STEPS)
    return replace(size_plan, tiny=tiny, bulk=_lighter(examiner, size_plan.bulk, _BULK_STEPS))


def _lighter(examiner: Examiner, given: Sizes, most_steps: int) -> Sizes:
    """A smaller size is taken only if the candidate is right at it."""
    problem, sizes = examiner.case_source.problem, given
    outcome = examiner.attempt(examiner.case_source.plain(sizes), most_steps)
    for descent in range(1, _MOST_DESCENTS + 1):
        if _steps(outcome) <= most_steps:
            break
        # A launch tells nothing of those after it, so the steps are too few, and each try aims lower.
        cost, share = problem.cost(sizes), most_steps / _steps(outcome) / descent
        lower = problem.fit(elements=int(cost.elements * share), flops=int(cost.flops * share))
        if lower == sizes or problem.cost(lower).elements > cost.elements:
            break
        sizes, outcome = lower, examiner.attempt(examiner.case_source.plain(lower), most_steps)
    if sizes != given and _steps(outcome) > most_steps:
        outcome = examiner.attempt(examiner.case_source.plain(sizes))
    return given if outcome.evidence or outcome.skipped else sizes


def _steps(outcome: Attempt) -> int:
    return outcome.called.steps if outcome.called else 0
