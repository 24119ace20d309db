"""Other sizes for stretch cases: 1, odd, and around the edges of warps and blocks."""

from collections.abc import Iterator

from kprobe.fuzz.cost import Estimator
from kprobe.fuzz.families.family import Dice
from kprobe.fuzz.fit import Fitter, with_value
from kprobe.fuzz.sizes import Knob, Tier
from kprobe.model.case import Sizes

_EDGES = (33, 1, 257, 31, 1025, 3, 255, 65, 1023, 32, 129, 2, 1024, 7, 256)
# Problems smaller than this may grow to it.
_LEAST_ELEMENTS = 1 << 16
_LEAST_FLOPS = 1 << 20
# Each try costs a run of the model on the meta device.
_MOST_MISSES = 40


def stretch_sizes(estimator: Estimator, knobs: list[Knob], base: Sizes, seed: int) -> Iterator[Sizes]:
    """Each runs, and costs at most about twice as much as `base`."""
    if not (cost := estimator.cost_if_it_runs(base)):
        return
    elements, flops = max(2 * cost.elements, _LEAST_ELEMENTS), max(2 * cost.flops, _LEAST_FLOPS)
    seen, misses = [base], 0
    for changes in _changes(knobs, base, Dice(seed)):
        sizes = base
        for knob, value in changes.items():
            sizes = with_value(sizes, [knob], value)
        # The other sizes of the inputs make room.
        movable = [knob for knob in knobs if knob not in changes and knob.tier != Tier.CONSTRUCTOR]
        fitter = Fitter(estimator, movable, elements=elements, flops=flops)
        sizes = fitter.fit(sizes)
        cost = estimator.cost_if_it_runs(sizes)
        if sizes not in seen and cost and cost.times_over(elements, flops) <= 1:
            seen.append(sizes)
            yield sizes
        elif (misses := misses + 1) > _MOST_MISSES:
            return


def _changes(knobs: list[Knob], base: Sizes, dice: Dice) -> Iterator[dict[Knob, int]]:
    def odd_neighbour(knob: Knob) -> int:
        now = base.get(knob.name, knob.declared)
        return now + 1 + now % 2

    of_inputs = [knob for knob in knobs if knob.tier != Tier.CONSTRUCTOR]
    yield {knob: odd_neighbour(knob) for knob in of_inputs}
    yield {knob: odd_neighbour(knob) for knob in knobs}
    yield dict.fromkeys(of_inputs, 1)
    order = dice.sample(knobs, len(knobs))
    for turn in range(len(_EDGES)):
        for place, knob in enumerate(order):
            yield {knob: _EDGES[(turn + place) % len(_EDGES)]}
        if turn < len(order):
            yield {order[turn]: odd_neighbour(order[turn])}
