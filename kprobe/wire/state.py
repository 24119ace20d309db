"""What a model remembers from call to call, such as a hidden state, a cache of keys or a count of steps."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any

import torch
from torch.nn.modules.batchnorm import _NormBase

_CONTAINERS = (dict, list, deque)
_LIBRARIES = ("torch", "triton", "kprobe", "numpy", "logging", "threading")
_REFERENCE_IN_A_JUDGE = "kprobe.fuzz.reference"  # the module name that it runs under


def _reachable(roots: Iterable[object]) -> Iterator[Any]:
    """Each value once, through containers and the attributes of helper objects. Other modules are not entered."""
    seen: dict[int, object] = {}
    waiting = list(roots)
    while waiting:
        if id(value := waiting.pop()) not in seen:
            seen[id(value)] = value
            yield value
            if isinstance(value, (*_CONTAINERS, tuple)):
                waiting += value.values() if isinstance(value, dict) else value
            elif _is_helper(value):
                waiting.append(vars(value))


def _is_helper(value: object) -> bool:
    if not hasattr(value, "__dict__") or callable(value) or isinstance(value, (*_CONTAINERS, ModuleType, torch.Tensor)):
        return False
    origin = str(type(value).__module__)
    return origin == _REFERENCE_IN_A_JUDGE or origin.partition(".")[0] not in _LIBRARIES


def attribute_tables(model: torch.nn.Module) -> list[dict[str, Any]]:
    """Those of its modules, and of the helper objects that they hold."""
    tables = [vars(module) for module in model.modules()]
    return tables + [vars(value) for value in _reachable(tables) if _is_helper(value)]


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
    marks: list[tuple[object, object]] = []
    for value in _reachable(vars(module) for module in model.modules() if not isinstance(module, _NormBase)):
        if isinstance(value, torch.Tensor):
            marks.append((value, (id(value), value._version)))
        elif isinstance(value, _CONTAINERS):
            items = value.values() if isinstance(value, dict) else value
            marks.append((value, [item for item in items if isinstance(item, int | float)]))
    return marks


class Snapshot:
    """Every call of the reference starts from the same state, so the candidate's must too."""

    def __init__(self, model: torch.nn.Module) -> None:
        values = list(_reachable(map(vars, model.modules())))
        self._containers: list[tuple[Any, Any]] = [
            (each, each.copy()) for each in values if isinstance(each, _CONTAINERS)
        ]
        dense = [each for each in values if isinstance(each, torch.Tensor) and each.layout == torch.strided]
        self._tensors = [(tensor, tensor.detach(), _stored(tensor).clone()) for tensor in dense]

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
