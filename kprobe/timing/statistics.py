"""Pure statistics over timing samples, in microseconds. They assume nothing about the samples' distribution."""

import math
from collections.abc import Sequence
from functools import cache
from statistics import median
from typing import Literal

from kprobe.model.timing import Estimate

Slowdown = Literal["slower", "not slower", "cannot tell"]

_ONE_TAIL_IN = 40  # a 95% interval leaves 1 in 40 on each side
LEAST_ROUNDS = 6  # fewer have no such interval
LEAST_SLOWDOWN = 1.0  # µs; a smaller difference is within what a launch varies by
_TICK = 1e-3  # µs; stands in for a time of zero, which has no logarithm
_WINDOW = 5
_SETTLED_WITHIN = 0.02


def estimate(samples: Sequence[float]) -> Estimate:
    """The median and its 95% interval. Under 6 samples no such interval exists, and the range stands in for it."""
    ordered = sorted(samples)
    rank = max(_interval_rank(len(ordered)), 1)
    return Estimate(median(ordered), ordered[rank - 1], ordered[-rank])


def ratio(numerators: Sequence[float], denominators: Sequence[float]) -> Estimate:
    """The typical ratio within a round. Drift that both sides of a round share cancels."""
    pairs = zip(numerators, denominators, strict=True)
    logs = estimate([math.log(max(above, _TICK) / max(below, _TICK)) for above, below in pairs])
    return Estimate(math.exp(logs.median), math.exp(logs.low), math.exp(logs.high))


def slowdown(new: Sequence[float], old: Sequence[float], *, limit: float) -> Slowdown:
    """Whether `new` is slower than `old` in paired rounds, by over `limit` (0.05 for 5%) and by over 1 µs."""
    if not _interval_rank(len(new)):
        return "cannot tell"
    difference = estimate([after - before for after, before in zip(new, old, strict=True)])
    return _decide(ratio(new, old), difference, limit)


def unpaired_ratio(numerator: Estimate, denominator: Estimate) -> Estimate:
    """The ratio of two medians from separate runs, between the furthest ends of their intervals."""
    return Estimate(
        numerator.median / max(denominator.median, _TICK),
        numerator.low / max(denominator.high, _TICK),
        numerator.high / max(denominator.low, _TICK),
    )


def unpaired_slowdown(new: Sequence[float], old: Sequence[float], *, limit: float) -> Slowdown:
    """`slowdown` for samples from separate runs. It is blind to drift between the runs."""
    if not _interval_rank(min(len(new), len(old))):
        return "cannot tell"
    after, before = estimate(new), estimate(old)
    difference = Estimate(after.median - before.median, after.low - before.high, after.high - before.low)
    return _decide(unpaired_ratio(after, before), difference, limit)


def is_stable(samples: Sequence[float]) -> bool:
    """Whether warm-up is over: the last five samples agree with the five before, within 2% or within their noise."""
    if len(samples) < 2 * _WINDOW:
        return False
    recent = samples[-2 * _WINDOW :]
    shift = abs(median(recent[_WINDOW:]) - median(recent[:_WINDOW]))
    # A steady trend shifts the median by five steps, so it cannot pass for noise of one step.
    noise = median(abs(recent[index + 1] - recent[index]) for index in range(len(recent) - 1))
    return shift <= max(_SETTLED_WITHIN * median(recent), noise)


def _decide(factor: Estimate, difference: Estimate, limit: float) -> Slowdown:
    if factor.low > 1 + limit and difference.low > LEAST_SLOWDOWN:
        return "slower"
    if factor.high <= 1 + limit or difference.high <= LEAST_SLOWDOWN:
        return "not slower"
    return "cannot tell"


@cache
def _interval_rank(count: int) -> int:
    """The largest k for which the k-th smallest and the k-th largest sample enclose the median 95% of the time."""
    rank, ways, tail = 0, 1, 1
    while tail * _ONE_TAIL_IN <= 2**count:
        rank += 1
        ways = ways * (count - rank + 1) // rank
        tail += ways
    return rank
