"""Integers that stay in the range they were drawn from: indices, classes, tokens."""

from collections.abc import Callable

import torch

from kprobe.fuzz.families.family import Dice, Family, Target
from kprobe.fuzz.roles import Kind

Pattern = Callable[[torch.Tensor, int, int, Dice], object]
"""Rewrites the drawn integers in place, given the lowest and the highest that are allowed."""


def _ends(indices: torch.Tensor, lowest: int, highest: int, dice: Dice) -> None:
    for end in (lowest, highest):
        indices.masked_fill_(dice.coins(indices.shape, 0.3, indices.device), end)


def _duplicates(indices: torch.Tensor, lowest: int, highest: int, dice: Dice) -> None:
    few = torch.tensor([dice.randint(lowest, highest) for _ in range(3)], device=indices.device)
    indices.copy_(few[dice.integers(0, len(few), indices.shape, indices.device)])


def _hub(indices: torch.Tensor, lowest: int, highest: int, dice: Dice) -> None:
    indices.masked_fill_(dice.coins(indices.shape, 0.8, indices.device), dice.randint(lowest, highest))


def _all_lowest(indices: torch.Tensor, lowest: int, highest: int, dice: Dice) -> None:
    indices.fill_(lowest)


def _all_highest(indices: torch.Tensor, lowest: int, highest: int, dice: Dice) -> None:
    indices.fill_(highest)


def _runs(indices: torch.Tensor, lowest: int, highest: int, dice: Dice) -> None:
    indices.copy_(indices.flatten().sort(descending=dice.random() < 0.5).values.view(indices.shape))


def _family(name: str, says: str, pattern: Pattern) -> Family:
    def bend(target: Target) -> None:
        assert target.draw
        pattern(target.tensor, int(target.draw.low), int(target.draw.high) - 1, target.dice)

    return Family(f"index/{name}", says, roles=frozenset({Kind.INDEX}), bend=bend)


FAMILIES = (
    _family("duplicates", "only three different indices", _duplicates),
    _family("ends", "many indices at the ends of their range", _ends),
    _family("hub", "most indices equal", _hub),
    _family("all_highest", "every index the highest", _all_highest),
    _family("all_lowest", "every index the lowest", _all_lowest),
    _family("runs", "indices in order", _runs),
)
