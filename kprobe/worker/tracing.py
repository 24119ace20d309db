"""Follow one call's tensors, to tell what the candidate's kernels add to what PyTorch has computed."""

from collections.abc import Callable, Iterable
from typing import Any

import torch

from kprobe.wire.messages import Image, Trace
from kprobe.wire.operators import FILLED, UNWRITTEN, OperatorWatch, computes, operator_name
from kprobe.wire.values import same_bytes, storage_bytes, tensors_in

_MEMORY_LIMIT = 2 << 30
_FIT_NEEDS_ELEMENTS = 8
_ROUNDING_STEPS = 32
_SAMPLE_ELEMENTS = 4096

Source = tuple[str, torch.Tensor]


class Tracer(OperatorWatch):
    """A *product* is a tensor whose bytes changed outside any operator, and that is then read or returned."""

    def __init__(self, given: Any, launch_count: Callable[[], int]) -> None:
        super().__init__()
        self._launch_count = launch_count
        self._launches_before = launch_count()
        self._operators: dict[str, None] = {}
        self._products: list[Image | None] = []
        # Holding each storage keeps its address from being used again.
        self._seen: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self._sources: list[Source] = []
        self.results: list[Source] = []
        self._held_bytes = 0
        for tensor in _dense(given):
            self._remember(tensor, "an input")

    @property
    def _is_full(self) -> bool:
        """From then on it tells nothing, which counts in the candidate's favour."""
        return self._held_bytes > _MEMORY_LIMIT

    def operator(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, launches = operator_name(func), self._launch_count()
        if computes(func):
            self._operators[name] = None
        if func.is_view or self._is_full:
            return func(*args, **kwargs)
        if name not in UNWRITTEN and name not in FILLED:
            self._note_products((args, kwargs))
        result = func(*args, **kwargs)
        if self._launch_count() == launches:  # otherwise the candidate has put its kernel behind this operator
            for tensor in _dense(result):
                self._remember(tensor, None if name in UNWRITTEN else f"`{name}`")
                if computes(func) and not self._is_full:
                    self.results.append(self._sources[-1])
        return result

    def finish(self, output: Any, skipped: "Tracer | None") -> Trace:
        if self._is_full:
            return Trace(tuple(self._operators), (None,), (None,))
        self._note_products(output)
        results = skipped.results if skipped else []
        repeats = tuple(_simplest_image(tensor, results) for tensor in _dense(output))
        return Trace(tuple(self._operators), tuple(self._products), repeats)

    def _remember(self, tensor: torch.Tensor, origin: str | None) -> None:
        storage = storage_bytes(tensor)
        self._held_bytes += 2 * len(storage)
        if self._is_full:
            return
        self._seen[storage.data_ptr()] = storage, storage.clone()
        if origin:
            self._sources.append((origin, tensor.detach().clone()))

    def _note_products(self, values: Any) -> None:
        for tensor in _dense(values):
            storage = storage_bytes(tensor)
            known = self._seen.get(storage.data_ptr())
            if known is None and self._launch_count() == self._launches_before:
                self._remember(tensor, "a constant")
            elif known is None or not same_bytes(storage, known[1]):
                self._products.append(_simplest_image(tensor, self._sources, or_constant=True))
                self._remember(tensor, None)


def _dense(values: Any) -> list[torch.Tensor]:
    return [tensor for tensor in tensors_in(values) if tensor.layout == torch.strided and not tensor.is_meta]


def _simplest_image(tensor: torch.Tensor, sources: Iterable[Source], *, or_constant: bool = False) -> Image | None:
    if tensor.is_complex() or not tensor.numel():
        return None
    values = tensor.detach().reshape(-1)
    rounding = min(1e-2, _ROUNDING_STEPS * torch.finfo(tensor.dtype).eps) if tensor.is_floating_point() else 1e-12
    if or_constant and bool(values.min() == values.max()):
        return Image(0.0, float(values[0]), "a constant")
    step = len(values) // _SAMPLE_ELEMENTS | 1
    images = []
    for origin, source in sources:
        if source.numel() == len(values) and not source.is_complex():
            other = source.reshape(-1).to(values.device)
            # A sample rules out nearly every source, but only the whole can show that nothing was computed.
            if _is_on_a_line(values[::step].double(), other[::step].double(), rounding):
                images.append(_image(values.double(), other.double(), rounding, origin))
    return min(filter(None, images), key=lambda image: (image.scale, image.shift) != (1, 0), default=None)


def _line(values: torch.Tensor, other: torch.Tensor) -> tuple[float, float, float]:
    """The best scale and shift, and the largest distance from that line."""
    centred = other - other.mean()
    scale = float((centred * values).sum() / (centred * centred).sum())
    shift = float(values.mean() - scale * other.mean())
    return scale, shift, float((scale * other + shift - values).abs().max())


def _is_on_a_line(values: torch.Tensor, other: torch.Tensor, rounding: float) -> bool:
    """True where a sample cannot tell."""
    return not _line(values, other)[2] > 2 * rounding * float(values.abs().max()) + 1e-30


def _image(values: torch.Tensor, other: torch.Tensor, rounding: float, origin: str) -> Image | None:
    if torch.allclose(other, values, rtol=rounding, atol=0.0, equal_nan=True):
        return Image(1.0, 0.0, origin)
    scale, shift, distance = _line(values, other)
    room = rounding * float(values.abs().max())
    if not (distance <= room and values.max() - values.min() > 10 * room):  # nearly equal values fit anything
        return None
    few_values = len(other[:_SAMPLE_ELEMENTS].unique()) < _FIT_NEEDS_ELEMENTS
    return Image(scale, shift if abs(shift) > room else 0.0, origin, few_values)
