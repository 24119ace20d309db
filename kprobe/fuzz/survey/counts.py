"""Find the tensor of random counts (lengths, degrees) that a structure was built from."""

import math

import torch

from kprobe.fuzz.roles import Kind, Role
from kprobe.fuzz.survey.operators import CASTS, CLAMPS
from kprobe.fuzz.survey.trace import DrawGraph, Node


def possible_counts(trace: DrawGraph) -> list[Node]:
    """Tensors of whole numbers in which each has a draw of its own, so that nothing ties one to another."""
    return [
        node
        for node in trace.nodes
        if node.is_known
        and node.sources
        and node.value.dtype != torch.bool
        and not node.value.is_complex()
        and trace.can_replace(node)
        and max(source.value.numel() for source in node.sources) == node.value.numel()
        and _are_counts(node.value)
    ]


def find_counts(trace: DrawGraph, counts: torch.Tensor) -> Node | None:
    """The earliest, so that all that is computed from it follows, but past a `clamp` that happened to do nothing."""
    equal = [node for node in possible_counts(trace) if torch.equal(node.value.flatten().long(), counts)]
    return last_equal(equal[0]) if equal else None


def last_equal(node: Node) -> Node:
    last = node
    while len(node.children) == 1 and (node := node.children[0]).operator in CASTS | CLAMPS:
        if node.operator in CLAMPS:
            last = node if torch.equal(node.value.long(), last.value.long()) else last
    return last


def counts_role(kind: Kind, node: Node) -> Role:
    made_by = {other.operator for source in node.sources for other in source.descendants(lambda n: n in node.children)}
    counts = node.value.flatten().long()
    order = 0 if "sort" not in made_by else 1 if (counts.diff() >= 0).all() else -1 if (counts.diff() <= 0).all() else 0
    step = math.gcd(*counts.tolist()) if node.operator == "mul" else 1
    return Role(kind, order=order, step=max(1, step))


def _are_counts(tensor: torch.Tensor) -> bool:
    first = float(tensor.reshape(-1)[0])
    return first.is_integer() and bool(((tensor >= 0) & (tensor == tensor.long())).all())
