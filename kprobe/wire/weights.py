"""Describe a model's state in the same way on both sides of the wire."""

import torch

from kprobe.model.weights import WeightInfo

SAMPLE_SIZE = 64


def named_state(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {**dict(model.named_parameters()), **dict(model.named_buffers())}


def describe_weights(model: torch.nn.Module) -> list[WeightInfo]:
    return [
        WeightInfo(
            name, tuple(tensor.shape), str(tensor.dtype), isinstance(tensor, torch.nn.Parameter), _sample(tensor)
        )
        for name, tensor in named_state(model).items()
    ]


def _sample(tensor: torch.Tensor) -> tuple[float, ...]:
    flat = tensor.detach().reshape(-1)
    step = max(1, flat.numel() // SAMPLE_SIZE)
    return tuple(flat[::step][:SAMPLE_SIZE].double().tolist())
