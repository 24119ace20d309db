"""A judge for a reference that is not the user's own. It has a candidate's rights, and asks `Services` for the rest."""

import pickle
import socket
import warnings
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from kprobe import sandbox
from kprobe.judge.baselines import Baselines
from kprobe.judge.judging import judge_job
from kprobe.judge.resources import JudgeResources
from kprobe.judge.services import DirectServices
from kprobe.judge.services_rpc import ServicesClient, ServicesServer
from kprobe.judge.worker_client import MEMORY_COUNTERS
from kprobe.project.resolved import ResolvedTask
from kprobe.project.unjudged import unjudged
from kprobe.wire.channel import Channel, ChannelClosedError, ProtocolError
from kprobe.wire.jobs import JudgeConfig, Judged, JudgeRequest
from kprobe.wire.own_time import OwnTime
from kprobe.wire.scratch import move_into
from kprobe.wire.spawn import Process

_EXIT_SECONDS = 2.0


class _ConfinedConfig(Struct):
    config: JudgeConfig
    policy: sandbox.Policy
    locks: str


class ConfinedJudge:
    """One process serves the candidates of one reference, for as long as they need no other files."""

    def __init__(self, config: JudgeConfig, services: DirectServices, locks: Path, clock: OwnTime) -> None:
        self._config, self._services, self._locks, self._clock = config, services, locks, clock
        self._ending = ExitStack()
        self._serves: tuple[str, frozenset[str]] | None = None

    def judge_job(self, job: JudgeRequest, resolved: ResolvedTask) -> Judged:
        if (needs := (resolved.problem.reference.text, resolved.shared_paths)) != self._serves:
            self.close()
            self._start(resolved.shared_paths)
            self._serves = needs
        self._server.granted = resolved.shared_paths | {str(each.path) for each in resolved.candidates}
        try:
            self._process.channel.send(pickle.dumps((job, resolved)))  # only in this direction, from the trusted side
            judged: Judged = self._process.channel.receive(Judged)
        except (ChannelClosedError, ProtocolError):
            code = self._process.wait(_EXIT_SECONDS)
            cause = "it broke off" if code is None else f"signal {-code}" if code < 0 else f"status {code}"
            judged = Judged(unjudged(job.task, f"the process that runs the reference ended ({cause})"), worn_out=True)
        if judged.worn_out:
            self.close()
        return Judged(replace(judged.result, candidate=job.task.candidate), trace=judged.trace)

    def close(self) -> None:
        self._serves = None
        self._ending.close()

    def _start(self, paths: frozenset[str]) -> None:
        services, gpu = self._services, self._config.gpu
        scratch = services.new_folder()
        self._ending.callback(services.remove_folder, scratch)
        readable = (*services.common_paths(self._config.device), *sorted(paths), str(MEMORY_COUNTERS))
        policy = sandbox.Policy(readable, (scratch,), gpu=gpu is not None)
        if gpu and policy.memory_bytes:
            policy = replace(policy, memory_bytes=policy.memory_bytes + gpu.memory)
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = Process(services.fork_server, "confined judge", [theirs.fileno(), self._clock.descriptor])
        self._server = ServicesServer(services, ours)
        self._ending.callback(self._server.close)
        self._ending.callback(self._process.close)
        config = replace(self._config, environment={}, scratch=scratch, room_for_draws=0)
        self._process.channel.send(_ConfinedConfig(config, policy, str(self._locks)))


def serve(descriptors: list[int]) -> None:
    connection, line, clock = descriptors
    channel = Channel(socket.socket(fileno=connection))
    with suppress(ChannelClosedError):
        terms: _ConfinedConfig = channel.receive(_ConfinedConfig)
        config = terms.config
        move_into(config.scratch, {"CUDA_VISIBLE_DEVICES": config.gpu.uuid if config.gpu else ""})
        warnings.simplefilter("ignore")
        resources = JudgeResources(
            config, ServicesClient(socket.socket(fileno=line)), Path(terms.locks), OwnTime(clock)
        )
        sandbox.confine(terms.policy)
        baselines = Baselines(resources)
        while True:
            channel.send(judge_job(resources, baselines, *pickle.loads(channel.receive(bytes))))
