"""A judge's clock, which stands still while it waits for other jobs. Its owner reads the same one."""

import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager

# The seconds of past waits, and the moment at which the present one began.
_STATE = struct.Struct("dd")


class OwnTime:
    def __init__(self, descriptor: int | None = None) -> None:
        """`descriptor` is that of a clock in another process."""
        self.descriptor = os.memfd_create("own time") if descriptor is None else descriptor
        os.ftruncate(self.descriptor, _STATE.size)

    def now(self) -> float:
        waited, since = self._state()
        return (since or time.monotonic()) - waited

    @contextmanager
    def waiting(self) -> Iterator[None]:
        waited, began = self._state()[0], time.monotonic()
        os.pwrite(self.descriptor, _STATE.pack(waited, began), 0)
        try:
            yield
        finally:
            os.pwrite(self.descriptor, _STATE.pack(waited + time.monotonic() - began, 0), 0)

    def close(self) -> None:
        os.close(self.descriptor)

    def _state(self) -> tuple[float, float]:
        waited, since = _STATE.unpack(os.pread(self.descriptor, _STATE.size, 0).ljust(_STATE.size, b"\0"))
        return waited, since
