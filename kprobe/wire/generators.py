"""Let code that asks for a CUDA generator run where its tensors are on another device."""

from typing import Any

import torch

_GENERATOR = torch.Generator


def generator_on(device: str | torch.device) -> Any:
    """Stands in for the class `torch.Generator`."""
    place = device

    class Redirecting(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, _GENERATOR)

        def __call__(cls, device: Any = "cpu") -> torch.Generator:
            return _GENERATOR(place if type(device) is int or str(device).startswith("cuda") else device)

    return Redirecting("Generator", (), {})
