"""Plain questions about tensors."""

import math
from typing import Any

import torch

from kprobe.wire.dtypes import computable
from kprobe.wire.nested import tensors_in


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


def is_constant(tensor: torch.Tensor) -> bool:
    low, high = computable(tensor.detach()).aminmax()
    return bool(low == high)
