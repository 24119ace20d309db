"""Walk the tensors inside nested arguments."""

import math
from collections.abc import Callable
from typing import Any

import torch

from kprobe.wire.dtypes import computable

_LEAVES = frozenset({int, float, bool, type(None)})


def tensors_in(value: Any) -> list[torch.Tensor]:
    """Called for every operator of a meta run, so it checks for concrete types only."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [tensor for item in value if type(item) not in _LEAVES for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def map_tensors(change: Callable[[torch.Tensor], Any], value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return change(value)
    if type(value) is dict:
        return {key: map_tensors(change, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map_tensors(change, item) for item in value)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map_tensors(change, item) for item in value)
    return value


def is_dense(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_nested


def is_integer(tensor: torch.Tensor) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool)


def all_finite(value: Any) -> bool:
    floats = [tensor for tensor in tensors_in(value) if is_dense(tensor) and tensor.is_floating_point()]
    widened = (computable(tensor) for tensor in floats if tensor.numel())
    # The extremes show any NaN or infinity, without a temporary as large as the tensor.
    return all(bool(torch.stack(tensor.detach().aminmax()).isfinite().all()) for tensor in widened)


def root_mean_square(tensor: torch.Tensor) -> float:
    return float(torch.linalg.vector_norm(tensor.detach().float())) / math.sqrt(max(1, tensor.numel()))
