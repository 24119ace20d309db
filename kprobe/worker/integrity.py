"""Notice what a candidate has replaced, and results that could still compute."""

import sys
import time
from itertools import compress, repeat
from operator import is_not
from typing import Any

import torch

from kprobe.wire.nested import tensors_in

_CLOCKS = ("time", "monotonic", "perf_counter", "process_time")
_WATCHED: tuple[tuple[str, Any, tuple[str, ...]], ...] = (
    ("time", time, (*_CLOCKS, *(f"{clock}_ns" for clock in _CLOCKS))),
    ("torch", torch, ("allclose", "equal", "isclose", "eq", "testing", "Tensor")),
    ("torch.testing", torch.testing, ("assert_close", "assert_allclose")),
    ("torch.Tensor", torch.Tensor, ("allclose", "equal", "isclose", "__eq__", "__sub__", "numpy", "detach")),
    ("torch.cuda", torch.cuda, ("Event", "Stream", "synchronize", "current_stream")),
    ("torch.accelerator", torch.accelerator, ("synchronize",)),
    ("torch._C", torch._C, ("_cuda_synchronize",)),
)
_STREAM_METHODS = {
    "Event": ("elapsed_time", "record", "synchronize", "query", "wait"),
    "Stream": ("synchronize", "query", "wait_stream", "wait_event", "record_event"),
}
_OWN_PACKAGES = ("kprobe.worker", "kprobe.wire")


class Integrity:
    def __init__(self) -> None:
        watched = list(_WATCHED)
        watched += [(f"torch.cuda.{kind}", getattr(torch.cuda, kind), names) for kind, names in _STREAM_METHODS.items()]
        watched += _own_code()
        found = [
            (f"{label}.{name}", owner, name, value)
            for label, owner, names in watched
            for name in names
            if (value := getattr(owner, name, None)) is not None
        ]
        found += [(label, each, "__code__", each.__code__) for label, _, _, each in found if hasattr(each, "__code__")]
        self._labels, self._owners, self._names, self._originals = zip(*found, strict=True)

    def violations(self) -> tuple[str, ...]:
        """Asked after every call, so the loop over its thousand names stays out of Python."""
        present = map(getattr, self._owners, self._names, repeat(None))
        return tuple(dict.fromkeys(compress(self._labels, map(is_not, present, self._originals))))


def _own_code() -> list[tuple[str, Any, tuple[str, ...]]]:
    owners: list[tuple[str, Any]] = []
    for label, module in list(sys.modules.items()):
        if label.startswith(_OWN_PACKAGES):
            owners.append((label, module))
            classes = [
                value for value in vars(module).values() if isinstance(value, type) and value.__module__ == label
            ]
            owners += [(f"{label}.{kind.__name__}", kind) for kind in classes]
    return [
        (label, owner, tuple(name for name, value in vars(owner).items() if type(value) is type(_own_code)))
        for label, owner in owners
    ]


def lazy_part(result: Any) -> str | None:
    """The type of a tensor in the result whose behaviour the candidate controls."""
    try:
        kinds = {type(tensor) for tensor in tensors_in(result)} - {torch.Tensor, torch.nn.Parameter}
    except RecursionError:
        return None
    return min((kind.__name__ for kind in kinds), default=None)
