"""Share one GPU between processes: checks run side by side, and timing runs alone."""

import fcntl
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

_LOTS = 32
_POLL_SECONDS = 0.02


class GpuLock:
    """Built on `flock`, so the death of a holder frees it."""

    def __init__(self, folder: Path, gpu: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._room, self._turnstile, self._memory = (
            (folder / f"{gpu}.{name}").open("a") for name in ("room", "turnstile", "memory")
        )
        self._held = fcntl.LOCK_UN

    @contextmanager
    def shared(self) -> Iterator[None]:
        with self._holding(fcntl.LOCK_EX if self._held == fcntl.LOCK_EX else fcntl.LOCK_SH):
            yield

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        with self._holding(fcntl.LOCK_EX):
            yield

    @contextmanager
    def released(self) -> Iterator[None]:
        with self._holding(fcntl.LOCK_UN):
            yield

    @contextmanager
    def memory(self, share: float) -> Iterator[None]:
        """Holds this share of the GPU's memory, rounded up. One process gathers lots at a time, so none starves."""
        with ExitStack() as held:
            fcntl.flock(self._memory, fcntl.LOCK_EX)
            try:
                lots = [held.enter_context(Path(f"{self._memory.name}.{n}").open("a")) for n in range(_LOTS)]
                kept = _LOTS - min(_LOTS, math.ceil(share * _LOTS))
                while len(lots) > kept:
                    if taken := next(filter(_try_to_lock, lots), None):
                        lots.remove(taken)
                    else:
                        time.sleep(_POLL_SECONDS)
            finally:
                fcntl.flock(self._memory, fcntl.LOCK_UN)
            yield

    @contextmanager
    def _holding(self, kind: int) -> Iterator[None]:
        before = self._held
        self._switch(kind)
        try:
            yield
        finally:
            self._switch(before)

    def _switch(self, kind: int) -> None:
        if kind == self._held:
            return
        fcntl.flock(self._room, fcntl.LOCK_UN)
        self._held = fcntl.LOCK_UN
        if kind != fcntl.LOCK_UN:
            # Checks pass the turnstile one by one, and not while anyone waits to time. So they cannot starve the
            # timing, and all who wait to time follow each other without the room having to drain again.
            fcntl.flock(self._turnstile, fcntl.LOCK_SH if kind == fcntl.LOCK_EX else fcntl.LOCK_EX)
            fcntl.flock(self._room, kind)
            fcntl.flock(self._turnstile, fcntl.LOCK_UN)
            self._held = kind


def _try_to_lock(file: TextIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
