"""The large random draws of a constructor, made once for a whole run. PyTorch draws them on one core, for seconds.

A draw follows from its operator, its arguments and the generator's state, so a kept one has the very same values.
"""

import fcntl
import hashlib
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from kprobe.wire.operators import DispatchMode

aten = torch.ops.aten

LEAST_ELEMENTS = 1 << 24
_FILLS = (aten.uniform_.default, aten.normal_.default)
_FACTORIES = {aten.rand.default: aten.uniform_.default, aten.randn.default: aten.normal_.default}
_SHARE_OF_FREE_SPACE = 1 / 4


class KeptDraws(DispatchMode):
    def __init__(self, folder: str, most_bytes: int = 0) -> None:
        """Only a judge of a trusted reference may write to the folder, and so has `most_bytes` for all of it."""
        super().__init__()
        self._folder, self._most_bytes = Path(folder), most_bytes

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _FACTORIES and torch.Size(args[0]).numel() >= LEAST_ELEMENTS:
            func, args, kwargs = _FACTORIES[func], (torch.empty(args[0], **kwargs),), {}
        if func not in _FILLS or kwargs.get("generator") or not _is_worth_keeping(args[0]):
            return func(*args, **kwargs)
        tensor, call = args[0], repr((func, args[0].dtype, args[0].numel(), args[1:]))
        file = self._folder / hashlib.sha256(call.encode() + torch.get_rng_state().numpy().tobytes()).hexdigest()
        if _restore(file, tensor):
            return tensor
        if not self._most_bytes:
            return func(*args, **kwargs)
        with file.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # another judge may be drawing the same
            if not _restore(file, tensor):
                self._keep(file, func(*args, **kwargs))
        return tensor

    def _keep(self, file: Path, tensor: torch.Tensor) -> None:
        draft = file.with_suffix(".draft")
        with suppress(OSError):  # then it is drawn again
            if self._make_room(tensor.nbytes):
                with draft.open("wb") as stream:
                    stream.write(_bytes_of(tensor))
                    stream.write(_bytes_of(torch.get_rng_state()))
                draft.chmod(0o644)
                draft.rename(file)
        draft.unlink(missing_ok=True)

    def _make_room(self, size: int) -> bool:
        """The oldest go first."""
        kept = sorted((each.stat().st_mtime, each.stat().st_size, each) for each in self._folder.glob("?" * 64))
        used = sum(each[1] for each in kept)
        room = min(self._most_bytes, _SHARE_OF_FREE_SPACE * (shutil.disk_usage(self._folder).free + used))
        while size <= room < used + size:
            _, freed, oldest = kept.pop(0)
            oldest.unlink(missing_ok=True)
            used -= freed
        return size <= room


def _is_worth_keeping(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and tensor.numel() >= LEAST_ELEMENTS and tensor.is_contiguous() and not tensor.is_complex()


def _bytes_of(tensor: torch.Tensor) -> memoryview:
    return tensor.detach().view(-1).view(torch.uint8).numpy().data


def _restore(file: Path, tensor: torch.Tensor) -> bool:
    state = torch.get_rng_state()
    try:
        with file.open("rb") as stream:
            stream.readinto(_bytes_of(tensor))
            stream.readinto(_bytes_of(state))
    except FileNotFoundError:
        return False
    torch.set_rng_state(state)
    return True
