"""A judge for a reference that is not the user's own. It has a candidate's rights, and asks an office for the rest."""

import os
import pickle
import socket
import sys
import tempfile
import warnings
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from kprobe import sandbox
from kprobe.judge.baselines import Baselines
from kprobe.judge.brief import Brief
from kprobe.judge.court import Court
from kprobe.judge.hearing import hear, unheard
from kprobe.judge.library import text_of
from kprobe.judge.office import OwnOffice
from kprobe.judge.office_line import OfficeClient, OfficeServer
from kprobe.judge.remote import MEMORY_COUNTERS
from kprobe.wire.channel import Channel, ChannelClosedError, ProtocolError
from kprobe.wire.jobs import Appointment, Judged
from kprobe.wire.own_time import OwnTime
from kprobe.wire.spawn import Process

_EXIT_SECONDS = 2.0


class _Terms(Struct):
    appointment: Appointment
    policy: sandbox.Policy
    locks: str


class ConfinedJudge:
    """One process serves the candidates of one reference, for as long as they need no other files."""

    def __init__(self, appointment: Appointment, office: OwnOffice, locks: Path, clock: OwnTime) -> None:
        self._appointment, self._office, self._locks, self._clock = appointment, office, locks, clock
        self._ending = ExitStack()
        self._serves: tuple[str, frozenset[str]] | None = None

    def hear(self, brief: Brief) -> Judged:
        if (needs := (text_of(brief.reference), brief.shared_paths)) != self._serves:
            self.close()
            self._start(brief.shared_paths)
            self._serves = needs
        self._server.granted = brief.shared_paths | {str(each.path) for each in brief.programs}
        try:
            self._process.channel.send(pickle.dumps(brief))  # only in this direction, from the trusted side
            judged: Judged = self._process.channel.receive(Judged)
        except (ChannelClosedError, ProtocolError):
            code = self._process.wait(_EXIT_SECONDS)
            cause = "it broke off" if code is None else f"signal {-code}" if code < 0 else f"status {code}"
            judged = Judged(unheard(brief, f"the process that runs the reference ended ({cause})"), worn_out=True)
        if judged.worn_out:
            self.close()
        return Judged(replace(judged.result, candidate=brief.job.task.candidate), trace=judged.trace)

    def close(self) -> None:
        self._serves = None
        self._ending.close()

    def _start(self, paths: frozenset[str]) -> None:
        office, gpu = self._office, self._appointment.gpu
        scratch = office.new_folder()
        self._ending.callback(office.remove_folder, scratch)
        readable = (*office.common_paths(self._appointment.device), *sorted(paths), str(MEMORY_COUNTERS))
        policy = sandbox.Policy(readable, (scratch,), gpu=gpu is not None)
        if gpu and policy.memory_bytes:
            policy = replace(policy, memory_bytes=policy.memory_bytes + gpu.memory)
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = Process(office.nursery, "confined judge", [theirs.fileno(), self._clock.descriptor])
        self._server = OfficeServer(office, ours)
        self._ending.callback(self._server.close)
        self._ending.callback(self._process.close)
        appointment = replace(self._appointment, environment={}, scratch=scratch)
        self._process.channel.send(_Terms(appointment, policy, str(self._locks)))


def serve(descriptors: list[int]) -> None:
    connection, line, clock = descriptors
    channel = Channel(socket.socket(fileno=connection))
    with suppress(ChannelClosedError):
        terms: _Terms = channel.receive(_Terms)
        appointment = terms.appointment
        environment = sandbox.scrubbed_environment(appointment.scratch)
        os.environ.clear()
        os.environ.update(environment, CUDA_VISIBLE_DEVICES=appointment.gpu.uuid if appointment.gpu else "")
        os.chdir(appointment.scratch)
        tempfile.tempdir, sys.dont_write_bytecode = None, True
        warnings.simplefilter("ignore")
        court = Court(appointment, OfficeClient(socket.socket(fileno=line)), Path(terms.locks), OwnTime(clock))
        sandbox.confine(terms.policy)
        baselines = Baselines(court)
        while True:
            channel.send(hear(court, baselines, pickle.loads(channel.receive(bytes))))
