"""Share one GPU between processes: checks run side by side, and timing runs alone."""

import fcntl
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

from kprobe.wire.own_time import OwnTime

_LOTS = 32
_POLL_SECONDS = 0.05
_PATIENCE_SECONDS = 180.0
_PATIENCE_FOR_MORE_SECONDS = 5.0
_TURN_SECONDS = 0.02


class GpuLock:
    """Built on `flock`, so the death of a holder frees it. All files are opened before any confinement."""

    def __init__(self, folder: Path, gpu: str, clock: OwnTime) -> None:
        self._clock = clock
        folder.mkdir(parents=True, exist_ok=True)
        self._room, self._turnstile, self._memory = (
            (folder / f"{gpu}.{name}").open("a") for name in ("room", "turnstile", "memory")
        )
        self._lots = [(folder / f"{gpu}.memory.{number}").open("a") for number in range(_LOTS)]
        self._held, self._turn_ends = fcntl.LOCK_UN, 0.0
        self._taken: list[TextIO] = []
        self._lots_at_most = 0
        self.seconds = dict.fromkeys(("alone", "memory"), 0.0)
        """So far: `alone` on the GPU, and of its `memory`, counted by the share that was held."""

    @contextmanager
    def shared(self) -> Iterator[None]:
        with self._holding(fcntl.LOCK_EX if self._held == fcntl.LOCK_EX else fcntl.LOCK_SH):
            yield

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        with self._holding(fcntl.LOCK_EX), self._counted("alone", 1):
            yield

    @contextmanager
    def released(self) -> Iterator[None]:
        with self._holding(fcntl.LOCK_UN):
            yield

    def give_way(self) -> None:
        """Let whoever waits to time go first, if this process is only checking. Cheap enough for each operator."""
        if self._held == fcntl.LOCK_SH and time.monotonic() > self._turn_ends:
            self._switch(fcntl.LOCK_UN)
            self._switch(fcntl.LOCK_SH)
            self._turn_ends = time.monotonic() + _TURN_SECONDS

    @contextmanager
    def memory(self, share: float, patience: float = _PATIENCE_SECONDS) -> Iterator[None]:
        """Holds this share of the GPU's memory, rounded up.

        Whoever fits may pass one who does not, until that one's patience ends. It then keeps all others waiting.
        """
        lots = min(_LOTS, math.ceil(share * _LOTS))
        try:
            with self._clock.waiting():
                self._take_lots(lots, time.monotonic() + patience)
            self._lots_at_most = min(_LOTS, 2 * lots)
            with self._counted("memory", lots / _LOTS):
                yield
        finally:
            self._taken, self._lots_at_most = [], 0
            for lot in self._lots:
                fcntl.flock(lot, fcntl.LOCK_UN)

    def double_memory(self, patience: float = _PATIENCE_FOR_MORE_SECONDS) -> None:
        """Holds twice a large share from now on, or what comes free in time: another may be waiting for this one."""
        most, self._lots_at_most = self._lots_at_most, 0
        if most < _LOTS // 2 or self._held == fcntl.LOCK_EX:  # nobody can finish while this process times
            return
        with self.released(), self._clock.waiting():
            until = time.monotonic() + patience
            while len(self._taken) < most and time.monotonic() < until:
                _try_to_lock(self._memory)  # which keeps newcomers out
                free = filter(_try_to_lock, (lot for lot in self._lots if lot not in self._taken))
                self._taken += list(islice(free, most - len(self._taken)))
                time.sleep(_POLL_SECONDS if len(self._taken) < most else 0)
            fcntl.flock(self._memory, fcntl.LOCK_UN)

    @contextmanager
    def _counted(self, name: str, share: float) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        finally:
            self.seconds[name] += share * (time.monotonic() - began)

    def _take_lots(self, wanted: int, patient_until: float) -> None:
        fcntl.flock(self._memory, fcntl.LOCK_EX)
        try:
            while (taken := _take_all_or_none(self._lots, wanted)) is None:
                if time.monotonic() < patient_until:
                    fcntl.flock(self._memory, fcntl.LOCK_UN)
                time.sleep(_POLL_SECONDS)
                fcntl.flock(self._memory, fcntl.LOCK_EX)
            self._taken = taken
        finally:
            fcntl.flock(self._memory, fcntl.LOCK_UN)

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
            with self._clock.waiting():
                fcntl.flock(self._turnstile, fcntl.LOCK_SH if kind == fcntl.LOCK_EX else fcntl.LOCK_EX)
                fcntl.flock(self._room, kind)
            fcntl.flock(self._turnstile, fcntl.LOCK_UN)
            self._held = kind


def _take_all_or_none(lots: Sequence[TextIO], wanted: int) -> list[TextIO] | None:
    taken = list(islice(filter(_try_to_lock, lots), wanted))
    for lot in taken if len(taken) < wanted else ():
        fcntl.flock(lot, fcntl.LOCK_UN)
    return taken if len(taken) == wanted else None


def _try_to_lock(file: TextIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
