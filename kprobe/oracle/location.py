"""Say where in a tensor the wrong elements lie."""

from collections.abc import Iterator

import torch

from kprobe.fuzz.instance import Instance

_PIECE = 1 << 26
_BLOCK_SIZES = (1024, 512, 256, 128, 64, 32, 16, 8, 4)


def locate(wrong: torch.Tensor, instance: Instance) -> str | None:
    """A phrase such as "only in the last row", if the wrong elements follow a pattern."""
    if wrong.numel() < 2 or bool(wrong.all()):
        return None
    phrases = [_at_row_pointers(wrong, instance), _at_masks(wrong, instance), _at_edges(wrong), _at_flat_tail(wrong)]
    return next((f"only {phrase}" for found in phrases for phrase in found), None)


def count_true(mask: torch.Tensor) -> int:
    """A GPU widens each element to eight bytes first."""
    return int(sum(piece.count_nonzero() for piece in mask.reshape(-1).split(_PIECE)))


def _along(tensor: torch.Tensor, kept: list[int]) -> torch.Tensor:
    others = [dimension for dimension in range(tensor.dim()) if dimension not in kept]
    return tensor.any(others) if others else tensor


def _within(hit: torch.Tensor, region: torch.Tensor) -> bool:
    """A region that covers everything, or that few stray errors fell into by chance, explains nothing."""
    region = region.to(hit.device)
    if bool(region.all()) or bool((hit & ~region).any()):
        return False
    hits, size = count_true(hit), count_true(region)
    return hits == size or (size / region.numel()) ** hits < 0.05


def _at_row_pointers(wrong: torch.Tensor, instance: Instance) -> Iterator[str]:
    for position in instance.row_pointers:
        degrees = instance.inputs[position].flatten().diff().long().to(wrong.device)
        for dimension, size in enumerate(wrong.shape):
            if size == len(degrees):
                lengths = degrees
            elif size == int(degrees.sum()) and int(degrees.min()) >= 0:
                lengths = degrees.repeat_interleave(degrees)
            else:
                continue
            hit = _along(wrong, [dimension])
            if _within(hit, lengths == 0):
                yield f"in the empty rows of input {position}"
            shortest = int(lengths[hit].min())
            limit = next((size for size in _BLOCK_SIZES if size < shortest), None)
            if limit and _within(hit, lengths > limit):
                yield f"in rows of input {position} with more than {limit} entries"


def _at_masks(wrong: torch.Tensor, instance: Instance) -> Iterator[str]:
    for position in instance.masks:
        mask = instance.inputs[position]
        is_additive = mask.is_floating_point() and bool((mask < 0).any())
        sides = {"masked": mask < 0} if is_additive else {"false": mask == 0, "true": mask != 0}
        for state, chosen in sides.items():
            for dimension in reversed(range(chosen.dim())):
                if chosen.shape[dimension] > 1 and _lies_in(wrong, chosen.all(dimension)):
                    yield f"where the mask (input {position}) is {state} all along its dimension {dimension}"
        for state, chosen in sides.items():
            if _lies_in(wrong, chosen):
                yield f"where the mask (input {position}) is {state}"


def _lies_in(wrong: torch.Tensor, region: torch.Tensor) -> bool:
    """The region's dimensions are taken to be the first of the tensor's that have their sizes, in order."""
    region = region.squeeze()
    remaining = iter(enumerate(wrong.shape))
    kept = [next((index for index, size in remaining if size == wanted), -1) for wanted in region.shape]
    return bool(kept) and -1 not in kept and _within(_along(wrong, kept), region)


def _at_edges(wrong: torch.Tensor) -> Iterator[str]:
    phrases = []
    for dimension, size in enumerate(wrong.shape):
        hit = _along(wrong, [dimension])
        first, count = int(hit.view(torch.uint8).argmax()), count_true(hit)
        if 4 * count > 3 * size or first not in (0, size - count) or not hit[first : first + count].all():
            continue
        noun, suffix = _noun(wrong, dimension)
        if count == 1:
            phrases.append(f"the {'first' if first == 0 else 'last'} {noun}{suffix}")
        elif first == 0:
            phrases.append(f"the first {count:,} {noun}s{suffix}")
        else:
            phrases.append(f"the last {count:,} {noun}s{suffix} (from {first:,} on)")
    if phrases:
        yield "in " + " and ".join(phrases)


def _noun(tensor: torch.Tensor, dimension: int) -> tuple[str, str]:
    if tensor.dim() > 2:
        return "slice", f" of dimension {dimension}"
    return ("element" if tensor.dim() == 1 else ("row", "column")[dimension]), ""


def _at_flat_tail(wrong: torch.Tensor) -> Iterator[str]:
    flat = wrong.flatten()
    first = int(flat.view(torch.uint8).argmax())
    if 2 * first > len(flat) and 4 * count_true(flat) > len(flat) - first:
        yield f"in the last {len(flat) - first:,} elements"
