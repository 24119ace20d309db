"""Recognise masks: those that pad, and those that are drawn position by position."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import torch

from kprobe.fuzz.roles import Kind, Role
from kprobe.fuzz.survey.counts import counts_role, find_counts
from kprobe.fuzz.survey.operators import AFFINE, CASTS, COMPARISONS, REARRANGING, SELF_ENFORCING
from kprobe.fuzz.survey.trace import ESCAPE, INPUT, DrawGraph, Node

# An additive mask holds zero and something at most this.
_ADDITIVE = -1e3
_BEFORE_A_THRESHOLD = CASTS | AFFINE | REARRANGING | SELF_ENFORCING | {"maximum", "minimum"}


def mask_values(tensor: torch.Tensor) -> tuple[float, float] | None:
    """The values that keep and that mask a position, if the tensor holds no others."""
    if tensor.dtype == torch.bool:
        return 1, 0
    if tensor.is_complex():
        return None
    low = float(tensor.detach().min())
    on, off = (0.0, low) if low <= _ADDITIVE else (1.0, 0.0)
    return (on, off) if ((tensor == on) | (tensor == off)).all() else None


def find_padding(trace: DrawGraph, others: list[list[Any]]) -> list[tuple[Node, Role]]:
    """Each random padding mask with its padded axis. `others` are the inputs under other seeds."""
    found = []
    for node in trace.nodes:
        is_argument = node in trace.inputs.values()
        if not (node.is_known and (is_argument or (node.operator in COMPARISONS and node.sources))):
            continue
        samples = [node.value, *(inputs[node.site[1]] for inputs in others if is_argument)]  # type: ignore[index]
        is_random = node.sources or any(not torch.equal(sample, node.value) for sample in samples)
        if is_random and (role := _padding_role(node, samples)):
            found.append((node, role))
    comparisons = [(node, role) for node, role in found if node.operator in COMPARISONS]
    windows = {node for pair in combinations(comparisons, 2) if _frame_a_window(*pair) for node, _ in pair}
    return [(node, role) for node, role in found if node not in windows]


def lengths_of(trace: DrawGraph, mask: Node, padding: Role) -> tuple[Node, Role] | None:
    """The tensor of lengths that a padding mask was made from, counting either its kept or its masked positions."""
    lines = _lines(mask.value == padding.on, padding.axis)
    kept = lines.sum(-1)
    node = find_counts(trace, kept) or find_counts(trace, lines.shape[-1] - kept)
    if node is None:
        return None
    return node, replace(counts_role(Kind.LENGTHS, node), limits=((mask.site, padding.axis),))


def mask_role(draw: Node, *, shapes_a_pointer: bool) -> Role | None:
    """For a draw whose values matter only as one side or the other of a threshold."""
    assert draw.draw
    kind, low, high = draw.draw
    if kind == "coin" or (kind == "integer" and high - low == 2):
        return Role(Kind.MASK, draw.value.dim(), on=high - 1, off=low)
    thresholds = [node for node in draw.descendants() if is_threshold(node)]
    before = draw.descendants(stop=is_threshold)
    is_used_as_values = any(
        node.operator not in _BEFORE_A_THRESHOLD or node.operator in (INPUT, ESCAPE) for node in before
    )
    if kind == "other" or not thresholds or (is_used_as_values and not shapes_a_pointer):
        return None
    if kind == "integer":
        against_constants = all(node.operands == 1 for node in thresholds)
        return Role(Kind.MASK, draw.value.dim(), on=high - 1, off=low) if against_constants else None
    width = high - low
    if kind == "uniform":
        return Role(Kind.MASK, draw.value.dim(), on=high - width / 2**20, off=low + width / 2**20)
    is_two_sided = any(node.operator == "abs" for node in before)
    return Role(Kind.MASK, draw.value.dim(), on=low + 6 * width, off=low if is_two_sided else low - 6 * width)


def is_threshold(node: Node) -> bool:
    if node.operator in COMPARISONS or node.operator in ("bool", "sign"):
        return True
    return node.operator == "round" and node.is_known and mask_values(node.value) is not None


def _frame_a_window(*masks: tuple[Node, Role]) -> bool:
    """Two edges that one draw moves together, at a distance that has to stay."""
    (one, first), (other, second) = masks
    if not one.sources & other.sources or one.value.shape != other.value.shape or first.axis != second.axis:
        return False
    return first.at_start != second.at_start and not torch.equal(one.value, ~other.value)


def _padding_role(node: Node, samples: list[torch.Tensor]) -> Role | None:
    found = [mask_values(sample) for sample in samples if sample.numel()]
    if None in found:
        return None
    on, off = min(values for values in found if values)  # a sample without padding looks like another kind
    drawn = sum(source.value.numel() for source in node.sources)
    for axis in reversed(range(node.value.dim())):
        # A pattern that was drawn position by position may look padded by chance.
        if node.value.shape[axis] < 2 or drawn > node.value.numel() // node.value.shape[axis]:
            continue
        changes = torch.cat([(sample == on).movedim(axis, -1).char().diff().flatten() for sample in samples])
        is_made_by_comparing = node.operator in COMPARISONS - {"eq", "ne"} and axis == node.value.dim() - 1
        if (changes.any() or is_made_by_comparing) and ((changes <= 0).all() or (changes >= 0).all()):
            return Role(Kind.PADDING, node.value.dim(), on=on, off=off, axis=axis, at_start=bool((changes > 0).any()))
    return None


def _lines(mask: torch.Tensor, axis: int) -> torch.Tensor:
    return mask.movedim(axis, -1).reshape(-1, mask.shape[axis])
