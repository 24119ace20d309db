"""What a model remembers from call to call, such as a hidden state, a cache of keys or a count of steps."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn.modules.batchnorm import _NormBase

from kprobe.wire.values import tensors_in


def keeps_state(model: torch.nn.Module, call: Callable[[], object]) -> bool:
    """A table that the first call fills is no state. Nor are running statistics, which no such call reads."""
    history = [_marks(model)]
    for _ in range(2):
        call()
        history.append(_marks(model))
        if [mark for _, mark in history[-1]] == [mark for _, mark in history[-2]]:
            return False
    return True


def _marks(model: torch.nn.Module) -> list[tuple[object, object]]:
    """Each value comes along, so that its address is not used again."""
    modules = (module for module in model.modules() if not isinstance(module, _NormBase))
    values = [value for module in modules for value in vars(module).values()]
    numbers = [(value, value) for value in values if isinstance(value, int | float)]
    return [*numbers, *((tensor, (id(tensor), tensor._version)) for tensor in tensors_in(values))]


class Snapshot:
    """Every call of the reference starts from the same state, so the candidate's must too."""

    def __init__(self, model: torch.nn.Module) -> None:
        attributes = [vars(module) for module in model.modules()]
        self._containers = [(each, each.copy()) for each in _containers(attributes)]
        dense = {id(tensor): tensor for tensor in tensors_in(attributes) if tensor.layout == torch.strided}
        self._tensors = [(tensor, tensor.detach(), _stored(tensor).clone()) for tensor in dense.values()]

    def restore(self) -> None:
        for container, items in self._containers:
            container.clear()
            (container.update if isinstance(container, dict) else container.extend)(items)
        for tensor, data, values in self._tensors:
            tensor.data = data
            _stored(data).copy_(values)


def _stored(tensor: torch.Tensor) -> torch.Tensor:
    """Without the repeats of an expanded tensor, which cannot be written to."""
    return tensor.detach()[tuple(slice(None if stride else 1) for stride in tensor.stride())]


def _containers(value: Any) -> Iterator[Any]:
    if type(value) in (dict, list):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from _containers(item)
