"""What the driver and the nodes say to each other."""

from typing import Any, NamedTuple

from kprobe.cluster.parcel import Parcel
from kprobe.model.case import Case
from kprobe.model.options import DeviceName, Options, Task
from kprobe.model.result import Environment

Target = tuple[DeviceName, str | None]
"""A device to build for, and its compute capability."""


class NodeInfo(NamedTuple):
    """One node that runs candidates. It speaks for all of them."""

    environment: Environment
    targets: tuple[Target, ...]
    fingerprint: str
    """Equal on the nodes whose libraries it can use."""
    runs_per_gpu: int


class ClusterConfig(NamedTuple):
    """The same for every candidate of a run."""

    options: Options
    survey: NodeInfo
    directory: str
    native_files: Any
    """Ray's reference to a parcel. A judge remembers which such files exist, so all must be there at its start."""


class RemoteTask(NamedTuple):
    task: Task
    parcel: Parcel
    stored_cases: tuple[Case, ...]


class Shipment(NamedTuple):
    """A candidate's builds, failed ones too."""

    entries: dict[str, dict[str, bytes]]
    obstacle: str = ""
    """Why the node could not build."""


class Reply(NamedTuple):
    result: bytes
    obstacle: str
