"""Move storages between two processes: through the socket, or from GPU to GPU through an IPC buffer."""

from collections.abc import Sequence

import torch

from kprobe.wire.channel import Channel
from kprobe.wire.messages import Trouble

_CHUNK_BYTES = 64 << 20
_IPC_BUFFER_FROM_BYTES = 1 << 20


class TroubleError(Exception):
    """The other end has failed in the middle of a transfer, and says why."""


class TensorTransport:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.ipc_buffer: torch.Tensor | None = None
        """Device memory that both ends have mapped. Both set it, or neither does."""

    def send(self, storages: Sequence[torch.Tensor]) -> None:
        for storage in storages:
            ipc_buffer = self._ipc_buffer_for(storage)
            for chunk in _chunks(storage, ipc_buffer):
                if ipc_buffer is None:
                    self._channel.send_bytes(chunk.cpu().numpy().data)
                else:
                    _copy_and_wait(ipc_buffer[: len(chunk)], chunk)
                    self._channel.send(None)
                    self._await_signal()

    def receive(self, storages: Sequence[torch.Tensor]) -> None:
        for storage in storages:
            ipc_buffer = self._ipc_buffer_for(storage)
            for chunk in _chunks(storage, ipc_buffer):
                if ipc_buffer is not None:
                    self._await_signal()
                    _copy_and_wait(chunk, ipc_buffer[: len(chunk)])
                    self._channel.send(None)
                    continue
                staging = chunk.cpu() if chunk.is_cpu else torch.empty(len(chunk), dtype=torch.uint8, device="cpu")
                self._channel.receive_into(staging.numpy().data)
                if staging is not chunk:
                    chunk.copy_(staging)

    def _await_signal(self) -> None:
        if trouble := self._channel.receive(Trouble | None):
            raise TroubleError(trouble.message)

    def _ipc_buffer_for(self, storage: torch.Tensor) -> torch.Tensor | None:
        return self.ipc_buffer if len(storage) >= _IPC_BUFFER_FROM_BYTES else None


def _chunks(storage: torch.Tensor, ipc_buffer: torch.Tensor | None) -> Sequence[torch.Tensor]:
    return storage.split(_CHUNK_BYTES if ipc_buffer is None else len(ipc_buffer)) if len(storage) else ()


def _copy_and_wait(target: torch.Tensor, source: torch.Tensor) -> None:
    target.copy_(source)
    torch.cuda.current_stream().synchronize()
