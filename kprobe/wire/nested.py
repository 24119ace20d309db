"""Walk values that nest tensors and scalars inside tuples, lists and dicts."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

_SCALARS = frozenset({int, float, bool, str, type(None), torch.dtype, torch.device})


def tensors_in(value: Any) -> list[torch.Tensor]:
    """Called for every operator of a meta run, so the common types come first."""
    if isinstance(value, (list, tuple)):
        return [tensor for item in value if type(item) not in _SCALARS for tensor in tensors_in(item)]
    if isinstance(value, torch.Tensor):
        return [value]
    return tensors_in(list(value.values())) if isinstance(value, Mapping) else []


def map_tensors(change: Callable[[torch.Tensor], Any], value: Any) -> Any:
    """A container of another class keeps it if it is a named tuple, or holds no tensor."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if type(value) in _SCALARS or (type(value) not in (list, tuple, dict) and not tensors_in(value)):
        return value
    if isinstance(value, Mapping):
        return {key: map_tensors(change, item) for key, item in value.items()}
    items = [map_tensors(change, item) for item in value]
    return items if isinstance(value, list) else getattr(value, "_make", tuple)(items)


def leaves(value: Any, label: str = "output") -> Iterator[tuple[str, Any]]:
    """Each leaf, under the Python expression that reaches it."""
    if isinstance(value, Mapping | tuple | list):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from leaves(item, f"{label}[{key!r}]")
    else:
        yield label, value
