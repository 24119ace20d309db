"""Framed messages and raw bytes over a socket. The other end may be hostile: sizes are bounded and waits end."""

import socket
import struct
import time
from functools import cache
from typing import Any

import msgspec

MESSAGE_LIMIT = 64 << 20
_MAGIC = b"kprb"
_HEADER = struct.Struct("<4sI")


class ChannelClosedError(Exception):
    """The other process has gone."""


class ProtocolError(Exception):
    """The bytes on the channel are not the message that is due."""


@cache
def _decoder(kind: Any) -> "msgspec.msgpack.Decoder[Any]":
    return msgspec.msgpack.Decoder(kind)


class Channel:
    """Every method raises `TimeoutError` once `deadline`, on the monotonic clock, has passed."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self.deadline: float | None = None

    def send(self, message: Any) -> None:
        body = msgspec.msgpack.encode(message)
        self.send_bytes(memoryview(_HEADER.pack(_MAGIC, len(body)) + body))

    def receive(self, kind: Any) -> Any:
        header = bytearray(_HEADER.size)
        self.receive_into(memoryview(header))
        magic, size = _HEADER.unpack(header)
        if magic != _MAGIC or size > MESSAGE_LIMIT:
            raise ProtocolError("not a message")
        body = bytearray(size)
        self.receive_into(memoryview(body))
        try:
            return _decoder(kind).decode(body)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise ProtocolError(str(error)) from error

    def send_bytes(self, data: memoryview) -> None:
        self._arm()
        try:
            self._socket.sendall(data, socket.MSG_NOSIGNAL)
        except ConnectionError as error:
            raise ChannelClosedError from error

    def receive_into(self, space: memoryview) -> None:
        while space.nbytes:
            self._arm()
            try:
                count = self._socket.recv_into(space)
            except ConnectionError as error:
                raise ChannelClosedError from error
            if not count:
                raise ChannelClosedError
            space = space[count:]

    def close(self) -> None:
        self._socket.close()

    def _arm(self) -> None:
        left = None if self.deadline is None else self.deadline - time.monotonic()
        if left is not None and left <= 0:
            raise TimeoutError
        self._socket.settimeout(left)
