"""The tasks that Ray schedules, and tries again where a process or a node is lost."""

import functools
import math
import os
import socket
import tempfile
from pathlib import Path
from typing import Any

import ray

from kprobe.batch import resources
from kprobe.batch.admission import admit
from kprobe.batch.devices import survey_machine
from kprobe.build import Builder
from kprobe.build.cache import Cache
from kprobe.cluster.actor import JudgeActor
from kprobe.cluster.orders import ClusterConfig, NodeInfo, RemoteTask, Reply, Shipment, Target
from kprobe.cluster.parcel import Mirror
from kprobe.lint import examine
from kprobe.model.errors import KprobeError
from kprobe.model.extension import BuildRequest
from kprobe.model.options import Options, emulated_arch

_builder = functools.cache(Builder)
# An actor lives only while the process that asked for it holds its handle.
_actors: set[Any] = set()


def survey(options: Options) -> NodeInfo:
    environment, gpus = survey_machine(options)
    targets: list[Target] = [
        *(("cuda", gpu.arch) for gpu in gpus[:1]),
        ("cpu", emulated_arch(options, gpus[0].arch if gpus else None)),
    ]
    share = math.ceil(_jobs() / max(1, _own_resources().get("GPU", 0)))
    return NodeInfo(environment, tuple(targets), _fingerprint(targets[0]), min(share, resources.default_jobs(gpus)))


def build(terms: ClusterConfig, order: RemoteTask) -> Shipment:
    """What the static checker foresees. Any other build is made where the candidate asks for it."""
    try:
        _check_fitness(terms)
    except KprobeError as error:
        return Shipment({}, f"{socket.gethostname()} cannot build for the nodes that run candidates: {error}")
    with tempfile.TemporaryDirectory(prefix="kprobe-node-") as folder:
        mirror = Mirror(Path(folder))
        mirror.unpack(order.parcel)
        candidate, reference = (
            mirror.place(str(Path(terms.directory, path))) for path in (order.task.candidate, order.task.reference)
        )
        examination = examine(candidate, reference if order.task.reference else None, terms.options.entry)
    is_run = order.task.reference and not (terms.options.lint and examination.proven)
    entries = {}
    for request in examination.builds if is_run else ():
        for builder in (_builder(*target) for target in terms.survey.targets):
            builder.build(request)
            if (key := builder.key(request)) and (files := Cache().pack("builds", key)):
                entries[key] = files
    return Shipment(entries)


def run(terms: ClusterConfig, order: RemoteTask, shipment: Shipment) -> Reply:
    """Holds a core and a share of a GPU in Ray's books, while the actor of that GPU does the work."""
    node = ray.get_runtime_context().get_node_id()
    gpus = ",".join(map(str, ray.get_gpu_ids()))
    actor = _actor_class().options(
        name=f"{node}/{gpus}",
        get_if_exists=True,
        num_cpus=0,
        max_concurrency=(os.cpu_count() or 1) + 1,
        label_selector={"ray.io/node-id": node},
    )
    handle = actor.remote(terms, gpus, _jobs())
    _actors.add(handle)
    # `ray.get` would give the core back to Ray while it waits.
    return Reply(handle.judge.remote(order, shipment).future().result(), shipment.obstacle)


def _check_fitness(terms: ClusterConfig) -> None:
    admit(terms.options)
    if _fingerprint(terms.survey.targets[0]) != terms.survey.fingerprint:
        raise KprobeError("its kprobe, torch or compilers differ from theirs, in version or in path.")


def _fingerprint(target: Target) -> str:
    return _builder(*target).key(BuildRequest(name="empty", sources=())) or ""


@functools.cache
def _actor_class() -> Any:
    return ray.remote(JudgeActor)


@functools.cache
def _own_resources() -> dict[str, float]:
    node = ray.get_runtime_context().get_node_id()
    return dict(next(each["Resources"] for each in ray.nodes() if each["NodeID"] == node))


def _jobs() -> int:
    return max(1, min(int(_own_resources()["CPU"]), resources.default_jobs(())))
