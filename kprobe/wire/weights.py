"""Describe a model's state in the same way on both sides of the wire."""

import torch

from kprobe.model.weights import WeightInfo
from kprobe.wire.dtypes import computable

SAMPLE_SIZE = 64


def named_state(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {**dict(model.named_parameters()), **dict(model.named_buffers())}


def unsaved_buffers(model: torch.nn.Module) -> set[str]:
    """Those registered with `persistent=False`."""
    return {
        f"{prefix}.{name}".removeprefix(".")
        for prefix, module in model.named_modules()
        for name in module._non_persistent_buffers_set
    }


def describe_weights(model: torch.nn.Module) -> list[WeightInfo]:
    unsaved = unsaved_buffers(model)
    return [
        WeightInfo(
            name,
            tuple(tensor.shape),
            str(tensor.dtype),
            isinstance(tensor, torch.nn.Parameter),
            _sample(tensor),
            name not in unsaved,
        )
        for name, tensor in named_state(model).items()
    ]


def _sample(tensor: torch.Tensor) -> tuple[float, ...]:
    flat = tensor.detach().reshape(-1)
    step = max(1, flat.numel() // SAMPLE_SIZE)
    sample = computable(flat[::step][:SAMPLE_SIZE])
    return tuple((sample.real if sample.is_complex() else sample).double().tolist())
