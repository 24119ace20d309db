"""What one judge process keeps from candidate to candidate."""

import socket
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import platformdirs

from kprobe import sandbox
from kprobe.build import Builder
from kprobe.fuzz.problem import read_reference
from kprobe.judge.casebook import Casebook
from kprobe.judge.companions import gather_companions
from kprobe.judge.gpu_lock import GpuLock
from kprobe.model.options import DeviceName
from kprobe.wire.jobs import Appointment


class Court:
    def __init__(self, appointment: Appointment, nursery: socket.socket) -> None:
        self.appointment = appointment
        self.options = appointment.options
        self.nursery = nursery
        self.system_paths = sandbox.system_paths()
        gpu = appointment.gpu
        self.lock = GpuLock(platformdirs.user_state_path("kprobe"), gpu.uuid) if gpu else None
        self._builders: dict[DeviceName, Builder] = {}
        self._book: tuple[tuple[Path, tuple[bytes, ...]], Casebook] | None = None

    def builder(self, device: DeviceName) -> Builder:
        if device not in self._builders:
            gpu = self.appointment.gpu if device == "cuda" else None
            self._builders[device] = Builder(device, gpu.arch if gpu else None)
        return self._builders[device]

    def casebook(self, reference: Path) -> Casebook:
        """A batch hands a judge one problem's candidates in a row, so the last book is the one worth keeping."""
        source = read_reference(reference)
        companions = tuple(file for file in gather_companions(reference, source).sources if file.suffix == ".py")
        key = reference, tuple(file.read_bytes() for file in (reference, *companions))
        if self._book is None or self._book[0] != key:
            self._book = None
            self._book = key, Casebook(reference, self.appointment, self.lock, companions)
        return self._book[1]

    def using_gpu(self) -> AbstractContextManager[None]:
        return self.lock.shared() if self.lock else nullcontext()

    def leaving_gpu(self) -> AbstractContextManager[None]:
        return self.lock.released() if self.lock else nullcontext()
