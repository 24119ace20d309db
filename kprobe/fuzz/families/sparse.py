"""CSR structure: empty rows, single entries and hubs."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from kprobe.fuzz.families.counts import write_counts
from kprobe.fuzz.families.family import CaseRandom, Choices, Family, Target
from kprobe.fuzz.roles import Kind, Survey

Pattern = Callable[[torch.Tensor, CaseRandom, Choices], object]
"""Rewrites the drawn degrees in place."""

_RESIZABLE = frozenset({Kind.DEGREES, Kind.ADJACENCY})
_ANY = _RESIZABLE | {Kind.ROWS, Kind.POINTER}


def _empty_rows(degrees: torch.Tensor, rng: CaseRandom, choices: Choices) -> None:
    """The first, the last, a run and some more; one row in between stays."""
    survivor = rng.randrange(1, len(degrees) - 1) if len(degrees) > 2 else rng.randrange(len(degrees))
    kept = max(1, int(degrees[survivor]))
    start = rng.randrange(len(degrees))
    degrees[start : start + max(2, len(degrees) // 5)] = 0
    degrees.masked_fill_(rng.coins(degrees.shape, 0.15), 0)
    degrees[0] = degrees[-1] = 0
    degrees[survivor] = kept


def _hub(degrees: torch.Tensor, rng: CaseRandom, choices: Choices) -> None:
    row = rng.choice((0, len(degrees) - 1, rng.randrange(len(degrees))))
    degrees[row] = max(int(choices["degree"]), int(degrees[row]))


def _edge_degrees(degrees: torch.Tensor, rng: CaseRandom, choices: Choices) -> None:
    edges = (33, 65, 32, 129, 31, 64, 257, 1, 2)
    for row, degree in zip(rng.sample(range(len(degrees)), min(len(degrees), len(edges))), edges, strict=False):
        degrees[row] = degree


def _single_entries(degrees: torch.Tensor, rng: CaseRandom, choices: Choices) -> None:
    degrees.fill_(1)


def _one_row(degrees: torch.Tensor, rng: CaseRandom, choices: Choices) -> None:
    row = rng.randrange(len(degrees))
    degrees.zero_()[row] = rng.choice((1, 3, 40))


def _all_empty(degrees: torch.Tensor, rng: CaseRandom, choices: Choices) -> None:
    degrees.zero_()


def _with_total(wanted: torch.Tensor, drawn: torch.Tensor, rng: CaseRandom) -> torch.Tensor:
    """The nearest degrees with as many entries as were drawn. Rows that the pattern set give way last."""
    degrees, untouched = wanted.clone(), wanted == drawn
    for pool in (untouched, torch.ones_like(untouched)):
        surplus = int(degrees.sum() - drawn.sum())
        entries = torch.repeat_interleave(degrees * pool)
        if surplus > 0:
            removed = entries[torch.randperm(len(entries), generator=rng.generator())[:surplus]]
            degrees -= removed.bincount(minlength=len(degrees))
    missing = int(drawn.sum() - degrees.sum())
    takers = (untouched & (degrees > 0)).nonzero().flatten()
    if len(takers) < len(degrees) // 4 + 1:
        takers = degrees.argmax().view(1)
    return degrees + takers[rng.integers(0, len(takers), [missing])].bincount(minlength=len(degrees))


def _rewrite_rows(target: Target, degrees: torch.Tensor, typical: torch.Tensor) -> None:
    dense, role = target.tensor, target.role
    rows = (degrees != typical).nonzero().flatten()
    ranks = torch.rand(len(rows), dense.shape[1], generator=target.rng.generator()).argsort()
    dense[rows] = torch.where(ranks < degrees[rows, None], role.on, role.off).to(dense)
    if role.is_mirrored and len(dense) == dense.shape[1] and degrees.count_nonzero() > 1:
        dense[:, (degrees == 0).nonzero().flatten()] = role.off


def _family(name: str, says: str, pattern: Pattern, roles: frozenset[Kind] = _ANY, **options: Any) -> Family:
    def reshaped(drawn: torch.Tensor, target: Target) -> torch.Tensor:
        degrees = drawn.clone()
        pattern(degrees, target.rng, target.choices)
        return degrees if target.role.kind in _RESIZABLE else _with_total(degrees, drawn, target.rng)

    def mutate(target: Target) -> None:
        tensor = target.tensor
        if target.role.kind is Kind.DEGREES:
            rows = tensor[1:] if target.role.starts_with_zero else tensor
            write_counts(replace(target, tensor=rows), reshaped(rows.flatten().long().cpu(), target))
        elif target.role.kind is Kind.ADJACENCY:
            typical = torch.full([len(tensor)], max(2, round(target.role.spread * tensor.shape[1])))
            _rewrite_rows(target, reshaped(typical, target), typical)
        elif target.role.kind is Kind.POINTER:
            tensor[1:] = reshaped(tensor.diff().long().cpu(), target).cumsum(0)
        else:
            assert target.draw
            rows = torch.atleast_2d(tensor)[target.role.axis]
            ordered = torch.repeat_interleave(reshaped(rows.cpu().bincount(minlength=int(target.draw.high)), target))
            rows.copy_(ordered[torch.randperm(len(rows), generator=target.rng.generator())])

    return Family(f"csr/{name}", says, roles=roles, mutate=mutate, **options)


def _each_height(survey: Survey) -> list[Choices]:
    return [{"degree": degree} for degree in survey.hub_heights]


FAMILIES = (
    _family("empty_rows", "empty rows first, last and in a run", _empty_rows),
    _family("hub", "a hub row of up to {degree:,} entries", _hub, variants=_each_height),
    _family("all_empty", "all rows empty", _all_empty, _RESIZABLE),
    _family("edge_degrees", "rows that end around the edges of warps and blocks", _edge_degrees),
    _family("single_entries", "rows of one entry", _single_entries),
    _family("one_row", "all rows but one empty", _one_row),
)
