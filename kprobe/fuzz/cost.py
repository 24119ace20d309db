"""What a problem costs at given sizes, found without allocating it."""

from functools import cache
from typing import Any, NamedTuple

import torch

from kprobe.fuzz.draws import draw_inputs
from kprobe.fuzz.instance import InvalidCaseError
from kprobe.fuzz.models import change_tensors, state_of
from kprobe.fuzz.phantom import phantom, to_meta
from kprobe.fuzz.reference import REAL_UP_TO, Reference, SizesKey, key_of, summary
from kprobe.fuzz.tensors import is_dense, map_tensors, tensors_in
from kprobe.model.case import Sizes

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


class Estimator:
    def __init__(self, reference: Reference, dtype: torch.dtype | None) -> None:
        self._reference = reference
        self._dtype = dtype
        self._cost = cache(self._try_to_measure)
        self._shapes = cache(lambda key: [getattr(value, "shape", None) for value in self.inputs(dict(key))])
        self._models: dict[SizesKey, torch.nn.Module] = {}

    def inputs(self, sizes: Sizes) -> list[Any]:
        """The inputs, the large ones on the meta device."""
        namespace = self._reference.outline(sizes)
        try:
            with phantom(REAL_UP_TO):
                return draw_inputs(self._reference, namespace, 0)
        except (NotImplementedError, RuntimeError, TypeError) as error:
            if not _needs_values(error):
                raise
        return draw_inputs(self._reference, self._reference.namespace(sizes), 0)

    def input_shapes(self, sizes: Sizes) -> list[torch.Size | None]:
        return self._shapes(key_of(sizes))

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
        cost = self._cost(key_of(sizes))
        if isinstance(cost, Exception):
            raise InvalidCaseError(f"The reference does not run at these sizes: {summary(cost)}") from cost
        return cost

    def cost_if_it_runs(self, sizes: Sizes) -> Cost | None:
        cost = self._cost(key_of(sizes))
        return cost if isinstance(cost, Cost) else None

    def _try_to_measure(self, key: SizesKey) -> Cost | Exception:
        try:
            return self._measure(dict(key))
        except Exception as error:
            return error

    def _measure(self, sizes: Sizes) -> Cost:
        inputs, model = self.inputs(sizes), self.model(sizes)
        read = [*tensors_in(inputs), *state_of(model).values()]
        try:
            with phantom(REAL_UP_TO) as counter, self._reference.on("cpu"):
                outputs = tensors_in(model(*map_tensors(_without_values, inputs)))
            flops, largest = counter.flops, counter.largest
        except Exception:
            if sizes and self._runs_on_meta():
                raise
            # It needs real values, or it is at fault and its first case will say so. Assume one pass over the inputs.
            outputs = sorted(tensors_in(inputs), key=torch.Tensor.numel)[-1:]
            flops, largest = sum(tensor.numel() for tensor in read), 0
            self._guessed = True
        if sizes and any(tensor.numel() == 0 for tensor in [*tensors_in(inputs), *outputs]):
            raise ValueError("a tensor is empty")
        written = sum(tensor.numel() for tensor in outputs)
        elements = sum(tensor.numel() for tensor in read) + written + (largest if largest > written else 0)
        return Cost(elements, flops, sum(self._bytes(tensor) for tensor in [*read, *outputs]))

    _guessed = False

    def _runs_on_meta(self) -> bool:
        self._cost(())
        return not self._guessed

    def _bytes(self, tensor: torch.Tensor) -> int:
        dtype = self._dtype if self._dtype and tensor.is_floating_point() else tensor.dtype
        return tensor.numel() * dtype.itemsize


def _without_values(tensor: torch.Tensor) -> torch.Tensor:
    return to_meta(tensor) if is_dense(tensor) and tensor.is_floating_point() and tensor.dim() else tensor


def _needs_values(error: Exception) -> bool:
    return isinstance(error, NotImplementedError) or "meta" in str(error).lower() or "subclass" in str(error)
