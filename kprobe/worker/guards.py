"""Guard bands and poison for tensors on a GPU."""

from typing import Any

import torch

from kprobe.model.fault import Fault
from kprobe.wire.operators import FILLED, UNWRITTEN, OperatorWatch, operator_name
from kprobe.wire.values import storage_bytes

_BAND_BYTES = 4096
_BAND_BYTE = 0xFF  # a NaN in every floating-point type, so a stray read spoils the result
_HELD_LIMIT = 1 << 30


class Guards:
    def __init__(self) -> None:
        self._blocks: list[torch.Tensor] = []
        self._held_bytes = 0
        self._faults: list[Fault] = []

    def allocate(self, size: int) -> torch.Tensor:
        if self._held_bytes > _HELD_LIMIT:
            torch.cuda.synchronize()  # another stream may not have written its bands yet
            self._inspect()
        block = torch.empty(size + 2 * _BAND_BYTES, dtype=torch.uint8, device="cuda")
        block[:_BAND_BYTES] = block[-_BAND_BYTES:] = _BAND_BYTE
        self._blocks.append(block)
        self._held_bytes += size
        return block.new_empty(0).set_(block.untyped_storage()[_BAND_BYTES : _BAND_BYTES + size])

    def take_faults(self) -> list[Fault]:
        self._inspect()
        faults, self._faults = self._faults, []
        return faults

    def _inspect(self) -> None:
        blocks, self._blocks, self._held_bytes = self._blocks, [], 0
        if not blocks:
            return
        bands = torch.stack([band for block in blocks for band in (block[:_BAND_BYTES], block[-_BAND_BYTES:])])
        if not len(damage := (bands != _BAND_BYTE).nonzero()):
            return
        band, position = damage[0].tolist()
        where = f"{position} bytes past the end" if band % 2 else f"{_BAND_BYTES - position} bytes before the start"
        size = len(blocks[band // 2]) - 2 * _BAND_BYTES
        self._faults.append(Fault("out_of_bounds", f"a kernel writes {where} of a tensor of {size} bytes"))


class GuardedAllocations(OperatorWatch):
    """Moves each tensor that is made for a kernel to write between guard bands."""

    def __init__(self, guards: Guards, poison: int) -> None:
        super().__init__()
        self._guards = guards
        self._poison = poison - (poison >> 31 << 32)

    def operator(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        result = func(*args, **kwargs)
        name = operator_name(func)
        if (name not in UNWRITTEN and name not in FILLED) or "out" in kwargs:
            return result
        if (
            type(result) is not torch.Tensor
            or not result.is_cuda
            or result.layout != torch.strided
            or not result.numel()
        ):
            return result
        if torch.cuda.is_current_stream_capturing():
            return result
        storage = self._guards.allocate(result.untyped_storage().nbytes())
        if name in FILLED:
            storage.copy_(storage_bytes(result))
        else:
            words = len(storage) // 4 * 4
            storage[:words].view(torch.int32).fill_(self._poison)
            storage[words:] = self._poison & 0xFF
            # The real operator queues nothing, so a kernel on another stream has no reason to wait for this one.
            torch.cuda.current_stream().synchronize()
        return result.set_(storage.untyped_storage(), 0, result.shape, result.stride())
