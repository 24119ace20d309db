"""Ask the fork server for a process. A process lives only while its handle is open, so none outlives its owner."""

import os
import socket
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from kprobe.wire.channel import Channel, ChannelClosedError

Role = Literal["judge", "confined judge", "worker", "sanitized"]
STATUS = struct.Struct("<i")
_BUFFER_BYTES = 4 << 20


class Process:
    def __init__(self, fork_server: socket.socket, role: Role, descriptors: Sequence[int] = ()) -> None:
        ours, theirs = socket.socketpair()
        self._lifeline, far_lifeline = socket.socketpair()
        for end in (ours, theirs):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        self._connection, self.channel = ours, Channel(ours)
        with theirs, far_lifeline:
            try:
                socket.send_fds(fork_server, [role.encode()], [far_lifeline.fileno(), theirs.fileno(), *descriptors])
            except OSError as error:
                self.close()
                raise ChannelClosedError from error

    @classmethod
    def received_from(cls, connection: socket.socket) -> "Process":
        descriptors = socket.recv_fds(connection, 1, 2)[1]
        if not descriptors:
            raise ChannelClosedError
        process = cls.__new__(cls)
        process._connection, process._lifeline = (socket.socket(fileno=each) for each in descriptors)
        process.channel = Channel(process._connection)
        return process

    def hand_over(self, connection: socket.socket) -> None:
        """Whoever is at the other end becomes its owner."""
        try:
            socket.send_fds(connection, [b"."], [self._connection.fileno(), self._lifeline.fileno()])
        finally:
            self.close()

    def kill(self) -> None:
        """Safe from any thread."""
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def wait(self, seconds: float) -> int | None:
        """The exit code, or minus the signal; none while it lives."""
        self._lifeline.settimeout(seconds)
        try:
            status = self._lifeline.recv(STATUS.size, socket.MSG_PEEK)
        except OSError:
            return None
        return os.waitstatus_to_exitcode(STATUS.unpack(status)[0]) if status else None

    def close(self) -> None:
        self._lifeline.close()
        self.channel.close()
