"""The actor that keeps a session warm: one for each GPU, or for each node that emulates."""

import os
import socket
import threading

import ray
from msgspec.structs import replace

from kprobe.batch import JudgePool
from kprobe.build.cache import Cache
from kprobe.cluster.orders import ClusterConfig, RemoteTask, Shipment
from kprobe.cluster.parcel import Mirror
from kprobe.model.errors import KprobeError

# One run's results are compared with each other, and are stored under one description of the machine.
_MUST_AGREE = ("kprobe", "torch", "device", "gpu")


class JudgeActor:
    def __init__(self, terms: ClusterConfig, visible_gpus: str, jobs: int) -> None:
        self._terms, self._jobs = terms, jobs
        os.environ["CUDA_VISIBLE_DEVICES"] = visible_gpus
        self._started: tuple[JudgePool, Mirror] | None = None
        self._is_closed = False
        self._lock = threading.Lock()

    def judge(self, order: RemoteTask, shipment: Shipment) -> bytes:
        with self._lock:  # what is unpacked after closing would stay
            if self._is_closed:
                raise KprobeError("the run has ended.")
            session, mirror = self._started = self._started or self._start()
            self._check_likeness(session)
            mirror.unpack(order.parcel)
        for key, files in shipment.entries.items():
            Cache().unpack("builds", key, files)
        return mirror.exported(session.judge_one(mirror.local(order.task), first=order.stored_cases))

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._started:
                self._started[0].close()

    def _start(self) -> tuple[JudgePool, Mirror]:
        """Not in the constructor, whose errors Ray reports as the actor's death."""
        session = JudgePool(replace(self._terms.options, jobs=self._jobs))
        mirror = Mirror(session.scratch / "mirror")
        directory = mirror.place(self._terms.directory)
        directory.mkdir(parents=True, exist_ok=True)
        os.chdir(directory)
        mirror.unpack(ray.get(self._terms.native_files))
        return session, mirror

    def _check_likeness(self, session: JudgePool) -> None:
        for field in _MUST_AGREE:
            ours, theirs = (getattr(each.environment, field) for each in (session, self._terms.survey))
            if ours != theirs:
                raise KprobeError(
                    f"the nodes that run candidates must be alike, but `{field}` is {ours} "
                    f"on {socket.gethostname()} and {theirs} on another."
                )
