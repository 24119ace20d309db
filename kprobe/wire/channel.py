"""Framed messages and raw bytes over a socket. The other end may be hostile: sizes are bounded and waits end."""

import json
import select
import socket
import struct
import time
from functools import cache
from typing import Any

import msgspec

MESSAGE_LIMIT = 64 << 20
_MAGIC = b"kprb"
_MAGIC_OF_JSON = b"kprj"  # for a message with a path that is not UTF-8, which only Python's own JSON carries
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
        try:
            magic, body = _MAGIC, msgspec.msgpack.encode(message)
        except UnicodeEncodeError:
            magic, body = _MAGIC_OF_JSON, json.dumps(msgspec.to_builtins(message)).encode()
        if len(body) > MESSAGE_LIMIT:  # which the other end would take for tampering
            raise OverflowError(f"a message of {len(body):,} bytes is too long to send")
        self.send_bytes(memoryview(_HEADER.pack(magic, len(body)) + body))

    def receive(self, kind: Any) -> Any:
        header = bytearray(_HEADER.size)
        self.receive_into(memoryview(header))
        magic, size = _HEADER.unpack(header)
        if magic not in (_MAGIC, _MAGIC_OF_JSON) or size > MESSAGE_LIMIT:
            raise ProtocolError("not a message")
        body = bytearray(size)
        self.receive_into(memoryview(body))
        try:
            if magic == _MAGIC_OF_JSON:
                return msgspec.convert(json.loads(body), kind, str_keys=True)
            return _decoder(kind).decode(body)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise ProtocolError(str(error)) from error

    def has_news(self, seconds: float) -> bool:
        """Waits that long for a message to begin, or for the other end to close."""
        waiting = select.poll()
        waiting.register(self._socket, select.POLLIN)
        return bool(waiting.poll(1e3 * seconds))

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
