"""Integers that stay in the range they were drawn from: indices, classes, tokens."""

from collections.abc import Callable

import torch

from kprobe.fuzz.families.family import CaseRandom, Choices, Family, Target
from kprobe.fuzz.roles import Kind, Survey

Pattern = Callable[[torch.Tensor, int, int, CaseRandom], object]
"""Rewrites the drawn integers in place, given the lowest and the highest that are allowed."""


def _ends(indices: torch.Tensor, lowest: int, highest: int, rng: CaseRandom) -> None:
    for end in (lowest, highest):
        indices.masked_fill_(rng.coins(indices.shape, 0.3, indices.device), end)


def _duplicates(indices: torch.Tensor, lowest: int, highest: int, rng: CaseRandom) -> None:
    few = torch.tensor([rng.randint(lowest, highest) for _ in range(3)], device=indices.device)
    indices.copy_(few[rng.integers(0, len(few), indices.shape, indices.device)])


def _hub(indices: torch.Tensor, lowest: int, highest: int, rng: CaseRandom) -> None:
    indices.masked_fill_(rng.coins(indices.shape, 0.8, indices.device), rng.randint(lowest, highest))


def _near_ends(indices: torch.Tensor, lowest: int, highest: int, rng: CaseRandom) -> None:
    """That is where a vocabulary has its special tokens, such as the one for padding."""
    steps = rng.integers(0, min(4, highest - lowest + 1), indices.shape, indices.device)
    indices.copy_(torch.where(rng.coins(indices.shape, 0.7, indices.device), lowest + steps, highest - steps))


def _all_lowest(indices: torch.Tensor, lowest: int, highest: int, rng: CaseRandom) -> None:
    indices.fill_(lowest)


def _all_highest(indices: torch.Tensor, lowest: int, highest: int, rng: CaseRandom) -> None:
    indices.fill_(highest)


def _runs(indices: torch.Tensor, lowest: int, highest: int, rng: CaseRandom) -> None:
    indices.copy_(indices.flatten().sort(descending=rng.random() < 0.5).values.view(indices.shape))


def _family(name: str, says: str, pattern: Pattern) -> Family:
    def mutate(target: Target) -> None:
        assert target.draw
        pattern(target.tensor, int(target.draw.low), int(target.draw.high) - 1, target.rng)

    return Family(f"index/{name}", says, roles=frozenset({Kind.INDEX}), mutate=mutate)


def _favour_columns(target: Target) -> None:
    """Only the order within each row changes, so the reference could have drawn these values itself."""
    if not target.role.picks_indices:
        return
    scores, rng = target.tensor, target.rng
    order = rng.integers(0, 1 << 30, scores.shape, scores.device)
    # This column gets the smallest score of every row. The first and the last are where offsets go wrong.
    order[..., rng.choice((0, -1, rng.randrange(scores.shape[-1])))] = -1
    if target.choices["columns"] == "most":
        order = order[(0,) * (scores.dim() - 1)].expand(scores.shape)
    scores.scatter_(-1, order.argsort(-1), scores.sort(-1).values)


def _shares_unchosen(survey: Survey) -> list[Choices]:
    applies = any(role.picks_indices for role in survey.roles.values())
    return [{"columns": "one"}, {"columns": "most"}] if applies else []


FAMILIES = (
    _family("duplicates", "only three different indices", _duplicates),
    _family("ends", "many indices at the ends of their range", _ends),
    _family("hub", "most indices equal", _hub),
    _family("all_highest", "every index the highest", _all_highest),
    _family("all_lowest", "every index the lowest", _all_lowest),
    _family("runs", "indices in order", _runs),
    _family("near_ends", "the four lowest and the four highest indices", _near_ends),
    Family(
        "index/unchosen",
        "{columns} of the choices made in no row",
        roles=frozenset({Kind.SCORES, Kind.BOUNDED}),
        mutate=_favour_columns,
        variants=_shares_unchosen,
    ),
)
