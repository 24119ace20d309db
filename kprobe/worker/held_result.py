"""Keep a result as a caller would, to see whether later calls leave it alone."""

from typing import Any

import torch

from kprobe.wire.nested import tensors_in
from kprobe.wire.values import same_bytes, storage_address, storage_bytes


class HeldResult:
    def __init__(self, result: Any = None, inputs: Any = None) -> None:
        """A result that lies in an input changes with it, and that is the caller's doing."""
        given = {None, *map(storage_address, tensors_in(inputs))}
        own = [tensor for tensor in tensors_in(result) if storage_address(tensor) not in given]
        self._copies = [
            (tensor.detach(), tensor.detach().clone(memory_format=torch.contiguous_format)) for tensor in own
        ]

    def was_overwritten(self) -> bool:
        try:
            return not all(
                same_bytes(storage_bytes(tensor.clone(memory_format=torch.contiguous_format)), storage_bytes(copy))
                for tensor, copy in self._copies
            )
        except RuntimeError:  # PyTorch bars the way to an earlier result of a graph that `torch.compile` replays
            return True
