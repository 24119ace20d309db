"""Break ties as another kernel might. The order of equal elements is not documented for `topk` or `sort`."""

from typing import Any

import torch

from kprobe.judge.oracle import operators
from kprobe.judge.oracle.call import Call
from kprobe.judge.oracle.dice import Dice

_MOST_TURNS = 256
_MOST_ELEMENTS_IN_TURNS = 1 << 20


class Ties:
    """Of one run. With a `turn`, that element wins every tie of a `topk`; without one, the order is random."""

    def __init__(self, dice: Dice, turn: int | None = None) -> None:
        self._dice, self._turn = dice, turn
        self._selections: list[tuple[torch.Tensor, int]] = []
        self.turns = 0
        """How many runs it takes for each element to win once. Random orders miss some in a wide tie."""

    def broken(self, call: Call) -> Any:
        values, dimension = call.args[0], call.argument("dim", operators.UNSTABLE[call.name])
        if dimension is None or not values.dim() or call.argument("stable"):
            return call()
        size = values.shape[dimension]
        order = self._dice.order(size, values.device)
        if call.name not in ("topk", "sort"):
            order = order.flip(0) if self._dice.is_opposite else order
            chosen, indices = call(lambda tensor: tensor.index_select(dimension, order))
            return chosen, order[indices]
        count = call.argument("k", size)
        descending = call.argument("largest", True) if call.name == "topk" else call.argument("descending", False)
        if self._turn is None:  # one more than asked for shows a tie at the edge
            chosen, indices = values.index_select(dimension, order).topk(min(count + 1, size), dimension, descending)
            indices = _rotated_within_ties(chosen, indices, dimension) if self._dice.is_opposite else indices
        else:
            order = torch.arange(size, device=values.device).roll(-self._turn)
            chosen, indices = values.index_select(dimension, order).sort(
                dim=dimension, descending=descending, stable=True
            )
        is_affordable = size <= _MOST_TURNS and values.numel() <= _MOST_ELEMENTS_IN_TURNS
        if (
            is_affordable
            and 0 < count < size
            and (chosen.select(dimension, count - 1) == chosen.select(dimension, count)).any()
        ):
            self.turns = max(self.turns, size)
        chosen, indices = (each.narrow(dimension, 0, count).contiguous() for each in (chosen, order[indices]))
        self._selections.append((indices, dimension))
        return chosen, indices

    def selecting_dimension(self, tensor: torch.Tensor) -> int | None:
        """If the tensor is the indices of a `topk` or a `sort`, or the first of them: along which dimension."""
        for indices, dimension in self._selections:
            if tensor.dim() == indices.dim() and 1 < (count := tensor.shape[dimension]) <= indices.shape[dimension]:
                first = indices.narrow(dimension, 0, count)
                if first.shape == tensor.shape and torch.equal(first, tensor.to(first)):
                    return dimension
        return None


def _rotated_within_ties(ranked: torch.Tensor, indices: torch.Tensor, dimension: int) -> torch.Tensor:
    """Every tied place gets another index. Among very many ties, random orders alone would leave some as they were."""
    ranked, indices = ranked.movedim(dimension, -1), indices.movedim(dimension, -1)
    places = torch.arange(ranked.shape[-1], device=ranked.device)
    starts = (ranked != ranked.roll(1, -1)) | (places == 0)
    first_of_tie = (starts * places).cummax(-1).values
    return indices.gather(-1, torch.where(starts.roll(-1, -1), first_of_tie, places + 1)).movedim(-1, dimension)


def first_repeat(indices: torch.Tensor, dimension: int) -> str | None:
    """Whatever the ties, a selection names no element twice."""
    ordered = indices.movedim(dimension, -1).sort().values
    repeats = (ordered[..., 1:] == ordered[..., :-1]).nonzero()
    if not len(repeats):
        return None
    lane = [str(index) for index in repeats[0, :-1].tolist()]
    lane.insert(dimension % indices.dim(), ":")
    return f"names the index {int(ordered[tuple(repeats[0])])} more than once in [{', '.join(lane)}]"
