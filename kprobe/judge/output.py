"""Collect what a worker prints, in bounded memory."""

import os
import select
import threading

_TAIL_BYTES = 8 << 10
_FLOOD_BYTES = 32 << 20
_POLL_SECONDS = 0.2


class Output:
    """A worker that floods one request is no longer read, so it blocks and runs out of time."""

    def __init__(self) -> None:
        self._source, self.sink = os.pipe()
        os.set_blocking(self._source, False)
        self._tail = b""
        self._allowance = _FLOOD_BYTES
        self._reading = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._drain, daemon=True).start()

    @property
    def flooded(self) -> bool:
        return self._allowance <= 0

    def renew_allowance(self) -> None:
        self._allowance = _FLOOD_BYTES

    def text(self) -> str:
        self._read()
        return self._tail.decode(errors="replace")

    def close(self) -> None:
        """Nothing more is read after this."""
        self._read()
        self._closed.set()

    def _read(self) -> bool:
        with self._reading:
            try:
                data = b"" if self._closed.is_set() else os.read(self._source, 1 << 20)
            except BlockingIOError:
                return True
            self._tail = (self._tail + data)[-_TAIL_BYTES:]
            self._allowance -= len(data)
            return bool(data)

    def _drain(self) -> None:
        waiting = select.poll()
        waiting.register(self._source, select.POLLIN)
        while not self._closed.is_set():
            if self.flooded or (waiting.poll(1e3 * _POLL_SECONDS) and not self._read()):
                self._closed.wait(_POLL_SECONDS)
        with self._reading:
            os.close(self._source)
