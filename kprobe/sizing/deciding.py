"""The sizes that speak for the declared one: all is as declared there, but for a batch that may be shorter."""

import math
from collections.abc import Iterator
from itertools import product

from kprobe.model import runtime_rules as rules
from kprobe.model.case import Case, Sizes
from kprobe.model.evidence import Evidence
from kprobe.sizing.budgets import CONFIRMING, UNANSWERED, Budget
from kprobe.sizing.space import Axis, SizeSpace, smaller_values, value_of, with_value
from kprobe.wire.jobs import JudgeRequest

# A batch that is no multiple of a kernel's tile shows as one of these, as a refusal, or as a blank.
_SIGNS_OF_A_TILE = (rules.OUT_OF_BOUNDS, rules.UNINITIALISED, rules.INVALID_LAUNCH, rules.MISALIGNED, rules.DIED)


class BatchSizes:
    """The policy's `DecidingSizes`. A run within `quick` costs little, and one within `utmost` is worth a verdict."""

    def __init__(
        self, space: SizeSpace, job: JudgeRequest, quick: Budget, utmost: Budget, any_size: bool = False
    ) -> None:
        """With `any_size`, the declared sizes are only examples, and the candidate promises all that it accepts."""
        self._any_size = any_size
        self._space, self._quick, self._utmost = space, quick, utmost
        self._literals, self._extents = job.integers, job.extents
        self._batches = [axis for axis in space.axes if axis.is_batch]

    def decides(self, sizes: Sizes, evidence: Evidence) -> bool:
        if self._any_size and not evidence.refusal and evidence.rule is not rules.NO_KERNEL:
            return True
        if sizes and self._space.excess({}, self._quick) <= 1:
            return False
        grains = {axis.name: self._grain(axis, evidence) for axis in self._batches}
        return all(name in grains and value % grains[name] == 0 for name, value in sizes.items())

    def in_reach(self, case: Case, evidence: Evidence) -> Iterator[Sizes]:
        options = [(self._space.excess(sizes, self._quick), sizes) for sizes in self._options(evidence)]
        if quick := [sizes for excess, sizes in options if excess <= 1]:
            yield quick[0]
        needs_no_answer = evidence.of_host_code or evidence.rule is rules.OUT_OF_BOUNDS
        utmost = UNANSWERED if needs_no_answer and self._utmost == CONFIRMING else self._utmost
        possible = [sizes for _, sizes in options if self._space.excess(sizes, utmost) <= 1]
        # A batch of 1 has faults of its own, so it is the last resort.
        last = [sizes for sizes in possible if 1 not in sizes.values()][-1:] or possible[-1:]
        yield from (sizes for sizes in last if sizes not in quick[:1])

    def with_batch_of(self, sizes: Sizes, other: Sizes) -> Sizes:
        for axis in self._batches:
            if value_of(axis, other) < value_of(axis, sizes):
                sizes = with_value(sizes, [axis], value_of(axis, other))
        return sizes

    def _options(self, evidence: Evidence) -> Iterator[Sizes]:
        """From the declared size down."""
        sizes: Sizes = {}
        yield sizes
        for axis in sorted(self._batches, key=lambda axis: -axis.declared):
            grain = self._grain(axis, evidence)
            for value in sorted({*smaller_values(axis.declared), grain} - {axis.declared}, reverse=True):
                if value % grain == 0:
                    sizes = with_value(sizes, [axis], value)
                    yield sizes

    def _grain(self, axis: Axis, evidence: Evidence) -> int:
        """What the batch must stay a multiple of, by the numbers in the candidate's source."""
        # Many candidates leave small batches to PyTorch.
        if axis.declared in self._extents or evidence.rule is rules.NO_KERNEL:
            return axis.declared
        if not (evidence.refusal or evidence.is_blank or evidence.rule in _SIGNS_OF_A_TILE):
            return 1
        tiles = [n for n in self._literals | {1} if n > 0 and axis.declared % n == 0]
        return math.lcm(*(a * b for a, b in product(tiles, tiles) if axis.declared % (a * b) == 0 and a <= b))
