"""What one judge process keeps from candidate to candidate."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from kprobe.fuzz.problem import read_reference
from kprobe.judge.casebook import Casebook
from kprobe.judge.gpu_lock import GpuLock
from kprobe.judge.office import Office
from kprobe.wire.jobs import Appointment
from kprobe.wire.own_time import OwnTime


class Court:
    def __init__(self, appointment: Appointment, office: Office, locks: Path, clock: OwnTime) -> None:
        """`locks` is the folder through which all of the user's judges share the GPUs."""
        self.appointment, self.options, self.office = appointment, appointment.options, office
        self.clock = clock
        self.lock = GpuLock(locks, appointment.gpu.uuid, clock) if appointment.gpu else None
        self._book: tuple[tuple[Path, tuple[str, ...]], Casebook] | None = None

    def casebook(self, reference: Path, helpers: tuple[Path, ...]) -> Casebook:
        """A batch hands a judge one problem's candidates in a row, so the last book is the one worth keeping."""
        key = reference, tuple(map(read_reference, (reference, *helpers)))
        if self._book is None or self._book[0] != key:
            self._book = None
            self._book = key, Casebook(reference, self.appointment, self.lock, helpers)
        return self._book[1]

    def using_gpu(self) -> AbstractContextManager[None]:
        return self.lock.shared() if self.lock else nullcontext()

    def leaving_gpu(self) -> AbstractContextManager[None]:
        return self.lock.released() if self.lock else nullcontext()
