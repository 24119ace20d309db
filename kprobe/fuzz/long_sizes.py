"""Sizes at which one dimension is as long as declared, and all others are short.

A reduced size is short everywhere, so it shows neither the edge of a window nor the end of a kernel's first chunk.
"""

from kprobe.fuzz.cost import Estimator
from kprobe.fuzz.fit import smaller_values, value_of, with_value
from kprobe.fuzz.sizes import Axis, Tier
from kprobe.model.case import Sizes

# Kernels often take a dimension of this many in fours or eights.
_WIDE, _LEAST_OF_WIDE = 32, 8


def shortest(estimator: Estimator, axes: list[Axis], sizes: Sizes) -> Sizes:
    """`sizes`, with each of these axes as low as the reference runs with."""
    for axis in axes:
        floor = _LEAST_OF_WIDE if axis.declared >= _WIDE and axis.tier != Tier.BATCH else 1
        values = [value for value in reversed(smaller_values(axis.declared)) if floor <= value < value_of(axis, sizes)]
        lower = (with_value(sizes, [axis], value) for value in values)
        sizes = next(filter(estimator.cost_if_it_runs, lower), sizes)
    return sizes


def longest(estimator: Estimator, axes: list[Axis], sizes: Sizes, budget: tuple[int, int]) -> Sizes | None:
    """`sizes`, with these equal axes as near to their declared value as the budget allows; None if no higher."""
    declared, now = axes[0].declared, max(value_of(axis, sizes) for axis in axes)
    for value in (value for value in (declared, *smaller_values(declared)) if value > now):
        longer = with_value(sizes, axes, value)
        if (cost := estimator.cost_if_it_runs(longer)) and cost.times_over(*budget) <= 1:
            return longer
    return None
