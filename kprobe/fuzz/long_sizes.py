"""Sizes at which one dimension is as long as declared, and all others are short.

A stand-in is short everywhere, so it shows neither the edge of a window nor the end of a kernel's first chunk.
"""

from kprobe.fuzz.cost import Estimator
from kprobe.fuzz.fit import ladder, value_of, with_value
from kprobe.fuzz.sizes import Knob, Tier
from kprobe.model.case import Sizes

# Kernels often take a dimension of this many in fours or eights.
_WIDE, _LEAST_OF_WIDE = 32, 8


def shortest(estimator: Estimator, knobs: list[Knob], sizes: Sizes) -> Sizes:
    """`sizes`, with each of these knobs as low as the reference runs with."""
    for knob in knobs:
        floor = _LEAST_OF_WIDE if knob.declared >= _WIDE and knob.tier != Tier.BATCH else 1
        values = [value for value in reversed(ladder(knob.declared)) if floor <= value < value_of(knob, sizes)]
        lower = (with_value(sizes, [knob], value) for value in values)
        sizes = next(filter(estimator.cost_if_it_runs, lower), sizes)
    return sizes


def longest(estimator: Estimator, knobs: list[Knob], sizes: Sizes, budget: tuple[int, int]) -> Sizes | None:
    """`sizes`, with these equal knobs as near to their declared value as the budget allows; None if no higher."""
    declared, now = knobs[0].declared, max(value_of(knob, sizes) for knob in knobs)
    for value in (value for value in (declared, *ladder(declared)) if value > now):
        longer = with_value(sizes, knobs, value)
        if (cost := estimator.cost_if_it_runs(longer)) and cost.times_over(*budget) <= 1:
            return longer
    return None
