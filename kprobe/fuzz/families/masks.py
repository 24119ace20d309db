"""Masks: any pattern where the reference draws one, any lengths where it pads, and holes in padding as a stretch."""

from collections.abc import Callable
from typing import Any

import torch

from kprobe.fuzz.families.counts import write_counts
from kprobe.fuzz.families.family import CaseRandom, Choices, Family, Target, along, each
from kprobe.fuzz.roles import Kind, Survey

Pattern = Callable[[Target], torch.Tensor]
"""Which positions are kept, in any shape that broadcasts to the target's."""
Lengths = Callable[[int, int, CaseRandom], torch.Tensor]
"""This many lengths, none past the limit."""

_DRAWN = frozenset({Kind.MASK})
_PADDED = frozenset({Kind.LENGTHS, Kind.PADDING})


def _axis(target: Target) -> int:
    return int(target.choices.get("axis", -1)) % target.tensor.dim()


def _positions(tensor: torch.Tensor, axis: int) -> torch.Tensor:
    shape = [-1 if other == axis else 1 for other in range(tensor.dim())]
    return torch.arange(tensor.shape[axis], device=tensor.device).view(shape)


def _scattered(target: Target) -> torch.Tensor:
    return target.rng.coins(target.tensor.shape, float(target.choices.get("kept", 0.5)), target.tensor.device)


def _whole_rows(target: Target) -> torch.Tensor:
    """Along every axis, since any may be the one that the reference reduces over."""
    mask, rng = target.tensor, target.rng
    kept = _scattered(target)
    for axis in range(mask.dim()):
        if mask.numel() > mask.shape[axis]:
            rows = rng.coins(along(axis, mask), 0.2 / mask.dim(), mask.device)
            rows.view(-1)[rng.choice((0, -1))] = True
            kept.masked_fill_(rows, False)
    return kept


def _full_rows(target: Target) -> torch.Tensor:
    mask = target.tensor
    return target.rng.coins(along(_axis(target), mask), 0.5, mask.device)


def _per_row(target: Target) -> torch.Tensor:
    mask, axis = target.tensor, _axis(target)
    return target.rng.integers(0, mask.shape[axis], along(axis, mask), mask.device)


def _one_survivor(target: Target) -> torch.Tensor:
    return _positions(target.tensor, _axis(target)) == _per_row(target)


def _prefixes(target: Target) -> torch.Tensor:
    return _positions(target.tensor, _axis(target)) <= _per_row(target)


def _suffixes(target: Target) -> torch.Tensor:
    return _positions(target.tensor, _axis(target)) >= _per_row(target)


def _all(keep: bool) -> Pattern:
    return lambda target: torch.tensor(keep, device=target.tensor.device)


def _empty_and_full(count: int, limit: int, rng: CaseRandom) -> torch.Tensor:
    lengths = rng.integers(0, limit + 1, [count])
    lengths.masked_fill_(rng.coins([count], 0.2), 0)
    for row, length in zip(rng.sample(range(count), min(count, 3)), (0, limit, 1), strict=False):
        lengths[row] = length
    return lengths


def _any_lengths(count: int, limit: int, rng: CaseRandom) -> torch.Tensor:
    return rng.integers(1, limit + 1, [count])


def _edge_lengths(count: int, limit: int, rng: CaseRandom) -> torch.Tensor:
    edges = [n for n in (1, 2, 31, 32, 33, 63, 64, 65, 127, 129, 255, 257, limit - 1, limit) if 0 < n <= limit]
    return torch.tensor(edges)[rng.integers(0, len(edges), [count])]


def _same_length(length: Callable[[int], int]) -> Lengths:
    return lambda count, limit, rng: torch.full([count], length(limit))


def _write_mask(target: Target, kept: torch.Tensor) -> None:
    mask, role = target.tensor, target.role
    on, off = role.on, role.off
    if target.draw and target.draw.kind == "integer" and role.kind is Kind.MASK:
        low, high = target.draw.low, target.draw.high - 1  # its range may depend on the sizes
        on, off = (high, low) if on > off else (low, high)
    mask.fill_(off).masked_fill_(kept, on)


def _write_lengths(target: Target, lengths: Lengths) -> None:
    tensor, role = target.tensor, target.role
    if role.kind is Kind.LENGTHS:
        assert target.limit is not None
        counts = lengths(tensor.numel(), target.limit, target.rng)
        write_counts(target, counts if role.on else target.limit - counts)
        return
    limit = tensor.shape[role.axis]
    counts = lengths(tensor.numel() // limit, limit, target.rng).to(tensor.device).view(along(role.axis, tensor))
    positions = _positions(tensor, role.axis)
    _write_mask(target, positions >= limit - counts if role.at_start else positions < counts)


def _family(name: str, says: str, pattern: Pattern | None, lengths: Lengths | None, **options: Any) -> Family:
    def mutate(target: Target) -> None:
        if target.role.kind is not Kind.MASK and lengths:
            _write_lengths(target, lengths)
        elif pattern:
            _write_mask(target, pattern(target) if target.tensor.dim() else _scattered(target))

    roles = (_DRAWN if pattern else frozenset()) | (_PADDED if lengths else frozenset())
    return Family(f"mask/{name}", says, roles=roles, mutate=mutate, **options)


def _each_axis(survey: Survey) -> list[Choices]:
    rank = max((role.rank for role in survey.having(_DRAWN)), default=1)
    return [{"axis": -1 - axis} for axis in range(max(1, rank - 1))]


def _punch_holes(inputs: list[Any], survey: Survey, rng: CaseRandom, choices: Choices) -> list[Any]:
    holed = list(inputs)
    for index, role in survey.padding_masks.items():
        mask = inputs[index]
        off = (
            role.off
            if role.off == -torch.inf or not mask.is_floating_point()
            else max(role.off, torch.finfo(mask.dtype).min)
        )
        holed[index] = mask.masked_fill(rng.coins(mask.shape, 0.3, mask.device), off)
    return holed


FAMILIES = (
    _family("whole_rows", "some rows entirely masked", _whole_rows, _empty_and_full),
    _family("all_masked", "all positions masked", _all(False), _same_length(lambda limit: 0)),
    _family(
        "one_survivor", "one position kept in each row", _one_survivor, _same_length(lambda n: 1), variants=_each_axis
    ),
    _family("none_masked", "no position masked", _all(True), _same_length(lambda limit: limit)),
    _family("prefixes", "rows of any length", _prefixes, _any_lengths, variants=_each_axis),
    _family("suffixes", "the start of each row masked", _suffixes, None, variants=_each_axis),
    _family("scattered", "{kept:.0%} of positions kept", _scattered, None, variants=each("kept", 0.5, 0.05, 0.97)),
    _family("full_rows", "each row all kept or all masked", _full_rows, None, variants=_each_axis),
    _family("edge_lengths", "lengths around the edges of warps and blocks", None, _edge_lengths),
    Family(
        "mask/holes",
        "holes in the padding mask",
        "stretch",
        finish=_punch_holes,
        variants=lambda survey: [{}] if survey.padding_masks else [],
    ),
)
