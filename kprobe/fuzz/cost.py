"""What a problem costs at given sizes, found without allocating it."""

from functools import cache
from typing import Any, NamedTuple

import torch

from kprobe.fuzz.draws import Observer, draw_inputs
from kprobe.fuzz.instance import InvalidCaseError
from kprobe.fuzz.models import change_tensors
from kprobe.fuzz.phantom import phantom, to_meta
from kprobe.fuzz.reference import REAL_UP_TO, Reference, SizesKey, key_of, summary
from kprobe.fuzz.tensors import is_dense, map_tensors, tensors_in
from kprobe.model.case import Sizes
from kprobe.wire.weights import named_state

# Constructors and forward passes read the values of small tables at most.
_REAL_IN_MODELS = 1 << 12


class Cost(NamedTuple):
    elements: int
    """Of the inputs, the weights, the largest intermediate and the outputs."""
    flops: int
    bytes_moved: int
    """Inputs and weights read once, and outputs written once."""

    def times_over(self, elements: int, flops: int) -> float:
        return max(self.elements / max(1, elements), self.flops / max(1, flops))


class _Measurement(NamedTuple):
    cost: Cost
    is_guess: bool
    fewest_samples: float


class Estimator:
    def __init__(self, reference: Reference, dtype: torch.dtype | None) -> None:
        self._reference = reference
        self._dtype = dtype
        self._measured = cache(self._try_to_measure)
        self._models: dict[SizesKey, torch.nn.Module] = {}

    def inputs(self, sizes: Sizes, observe: Observer = lambda step: None) -> list[Any]:
        """The inputs, the large ones on the meta device."""
        namespace = self._reference.outline(sizes)
        try:
            with phantom(REAL_UP_TO):
                return draw_inputs(self._reference, namespace, 0, observe)
        except (NotImplementedError, RuntimeError, TypeError) as error:
            if not _needs_values(error):
                raise
        return draw_inputs(self._reference, self._reference.namespace(sizes), 0, observe)

    def model(self, sizes: Sizes) -> torch.nn.Module:
        """The model, its floating-point tensors on the meta device."""
        key = key_of(sizes)
        if key not in self._models:
            try:
                with phantom(_REAL_IN_MODELS):
                    model = self._reference.construct(self._reference.outline(sizes))
            except (NotImplementedError, RuntimeError, TypeError) as error:
                if not _needs_values(error):
                    raise
                model = self._reference.construct(self._reference.namespace(sizes))
            with torch.inference_mode():
                change_tensors(model, _without_values)
            self._models[key] = model
        return self._models[key]

    def cost(self, sizes: Sizes) -> Cost:
        measured = self._measured(key_of(sizes))
        if isinstance(measured, Exception):
            raise InvalidCaseError(f"The reference does not run at these sizes: {summary(measured)}") from measured
        return measured.cost

    def cost_if_it_runs(self, sizes: Sizes) -> Cost | None:
        measured = self._measured(key_of(sizes))
        return None if isinstance(measured, Exception) else measured.cost

    def fewest_samples(self, sizes: Sizes) -> float:
        """The fewest values over which any normalisation takes its statistics."""
        measured = self._measured(key_of(sizes))
        return 0 if isinstance(measured, Exception) else measured.fewest_samples

    def _try_to_measure(self, key: SizesKey) -> _Measurement | Exception:
        try:
            return self._measure(dict(key))
        except Exception as error:
            return error

    def _measure(self, sizes: Sizes) -> _Measurement:
        inputs, model = map_tensors(_without_values, self.inputs(sizes)), self.model(sizes)
        read = [*tensors_in(inputs), *named_state(model).values()]
        with phantom(REAL_UP_TO) as counter, self._reference.on("cpu"):
            try:
                outputs, is_guess = tensors_in(model(*inputs)), False
            except Exception:
                if sizes and not self._is_guessed():
                    raise
                # It needs real values, or it is at fault and its first case will say so.
                outputs, is_guess = sorted(tensors_in(inputs), key=torch.Tensor.numel)[-1:], True
        if sizes and any(tensor.numel() == 0 for tensor in [*tensors_in(inputs), *outputs]):
            raise ValueError("a tensor is empty")
        held, written = (sum(tensor.numel() for tensor in tensors) for tensors in (read, outputs))
        elements = held + written + (counter.largest if counter.largest > written else 0)
        flops = counter.flops + (held if is_guess else 0)
        cost = Cost(elements, flops, sum(self._bytes(tensor) for tensor in [*read, *outputs]))
        return _Measurement(cost, is_guess, counter.fewest_samples)

    def _is_guessed(self) -> bool:
        declared = self._measured(())
        return isinstance(declared, Exception) or declared.is_guess

    def _bytes(self, tensor: torch.Tensor) -> int:
        dtype = self._dtype if self._dtype and tensor.is_floating_point() else tensor.dtype
        return tensor.numel() * dtype.itemsize


def _without_values(tensor: torch.Tensor) -> torch.Tensor:
    return to_meta(tensor) if is_dense(tensor) and tensor.is_floating_point() and tensor.dim() else tensor


def _needs_values(error: Exception) -> bool:
    return isinstance(error, NotImplementedError) or "meta" in str(error).lower() or "subclass" in str(error)
