"""The actor that keeps a session warm: one for each GPU, or for each node that emulates."""

import os
import shutil
import socket
import tempfile
import threading
from pathlib import Path

import ray
from msgspec.structs import replace

from kprobe.batch import Session
from kprobe.build.cache import Cache
from kprobe.cluster.orders import Order, Shipment, Terms
from kprobe.cluster.parcel import Mirror
from kprobe.model.errors import KprobeError

# One run's results are compared with each other, and are stored under one description of the machine.
_MUST_AGREE = ("kprobe", "torch", "device", "gpu")


class Bench:
    def __init__(self, terms: Terms, visible_gpus: str, jobs: int) -> None:
        self._terms, self._jobs = terms, jobs
        os.environ["CUDA_VISIBLE_DEVICES"] = visible_gpus
        self._folder = Path(tempfile.mkdtemp(prefix="kprobe-node-"))
        self._mirror = Mirror(self._folder)
        self._session: Session | None = None
        self._starting = threading.Lock()

    def judge(self, order: Order, shipment: Shipment) -> bytes:
        session = self._started()
        self._mirror.unpack(order.parcel)
        for key, files in shipment.entries.items():
            Cache().unpack("builds", key, files)
        return self._mirror.exported(session.judge_one(self._mirror.local(order.task), first=order.stored_cases))

    def close(self) -> None:
        with self._starting:
            if self._session:
                self._session.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _started(self) -> Session:
        """Not in the constructor, whose errors Ray reports as the actor's death."""
        with self._starting:
            if self._session is None:
                directory = self._mirror.place(self._terms.directory)
                directory.mkdir(parents=True, exist_ok=True)
                os.chdir(directory)
                self._mirror.unpack(ray.get(self._terms.native_files))
                self._session = Session(replace(self._terms.options, jobs=self._jobs))
        for field in _MUST_AGREE:
            ours, theirs = (getattr(each.environment, field) for each in (self._session, self._terms.survey))
            if ours != theirs:
                raise KprobeError(
                    f"the nodes that run candidates must be alike, but `{field}` is {ours} "
                    f"on {socket.gethostname()} and {theirs} on another."
                )
        return self._session
