"""What a weight's name tells: its layer, and its role there."""

import re
from functools import lru_cache
from typing import NamedTuple

_ROLES = {
    **dict.fromkeys(("weight", "weights", "w", "gamma", "kernel"), "weight"),
    **dict.fromkeys(("bias", "biases", "b", "beta"), "bias"),
    **dict.fromkeys(("mean",), "mean"),
    **dict.fromkeys(("var", "variance"), "var"),
}
_FILLERS = frozenset(("running", "param", "proj", "custom", "fused", "cuda", "triton", "op", "module"))
_LAYERS = {
    **dict.fromkeys(("linear", "fc", "gemm", "matmul", "dense"), "linear"),
    "query": "q",
    "key": "k",
    "value": "v",
}
_ABBREVIATIONS = {"bn": "batch_norm", "gn": "group_norm", "ln": "layer_norm", "inorm": "instance_norm"}


class _Name(NamedTuple):
    layer: tuple[str, ...]
    role: str | None


def likeness(first: str, second: str) -> float:
    """Above 1 if they name the same layer and role, 1 or less if only the role is the same, 0 if not even that."""
    ours, theirs = _parse(first), _parse(second)
    if ours.role != theirs.role:
        return 0.0
    shorter, longer = sorted((ours.layer, theirs.layer), key=len)
    remaining = iter(longer)
    if any(map(str.isalpha, shorter)) and all(word in remaining for word in shorter):
        return 1 + len(shorter) / len(longer)
    if ours.role is None:
        return 0.0
    return 0.5 + 0.5 * len(set(shorter) & set(longer)) / max(1, len(set(shorter) | set(longer)))


def roles_conflict(first: str, second: str) -> bool:
    roles = {_parse(first).role, _parse(second).role}
    return len(roles) == 2 and None not in roles


@lru_cache(maxsize=4096)
def _parse(name: str) -> _Name:
    spelled = re.sub(r"(batch|group|layer|instance)norm", r"\1_norm", name.lower())
    words = re.findall(r"[a-z]+|\d+", spelled)
    words = [part for word in words for part in _ABBREVIATIONS.get(word, word).split("_")]
    position = next((index for index in reversed(range(len(words))) if words[index] in _ROLES), None)
    role = None if position is None else _ROLES[words.pop(position)]
    return _Name(tuple(_LAYERS.get(word, word) for word in words if word not in _FILLERS), role)
