"""One call of an ATen operator."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch

from kprobe.wire.nested import map_tensors, tensors_in


class AtenCall(NamedTuple):
    name: str
    function: Any
    args: Sequence[Any]
    kwargs: dict[str, Any]
    spares_operand: bool = False
    """Whether an in-place operator works on a copy, so that it can be run more than once."""

    def __call__(self, convert: Callable[[torch.Tensor], torch.Tensor] | None = None) -> Any:
        """Run it, on converted floating-point operands if asked."""
        args = [self.args[0].clone(), *self.args[1:]] if self.spares_operand else self.args
        if convert is not None:
            args = map_tensors(lambda tensor: convert(tensor) if tensor.is_floating_point() else tensor, args)
        return self.function(*args, **self.kwargs)

    def argument(self, name: str, default: Any = None) -> Any:
        position = _positions(self.function).get(name, len(self.args))
        return self.args[position] if position < len(self.args) else self.kwargs.get(name, default)

    def reduced_dimensions(self) -> list[int]:
        rank, named = self.args[0].dim(), self.argument("dim")
        named = [named] if isinstance(named, int) else named
        return [dimension % rank for dimension in named] if named and rank else list(range(rank))


@cache
def _positions(function: Any) -> dict[str, int]:
    return {argument.name: position for position, argument in enumerate(function._schema.arguments)}


def inexact(tree: Any) -> list[torch.Tensor]:
    return [tensor for tensor in tensors_in(tree) if tensor.is_floating_point() or tensor.is_complex()]
