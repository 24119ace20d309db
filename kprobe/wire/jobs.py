"""What a batch and its judges say to each other."""

from typing import Literal

from msgspec import Struct

from kprobe.model.case import Case
from kprobe.model.options import DeviceName, Options, Task
from kprobe.model.result import Result


class Gpu(Struct, frozen=True):
    uuid: str
    name: str
    arch: str
    memory: int
    driver: str
    other_users: int = 0
    """Processes that had it open before this run began."""


class JudgeConfig(Struct, frozen=True):
    """A judge's first message."""

    options: Options
    device: DeviceName
    gpu: Gpu | None
    memory: int
    """This judge's share of the machine's memory, in bytes."""
    environment: dict[str, str]
    scratch: str
    kept_draws: str = ""
    """The run's folder of large random weights, which any process may read."""
    room_for_draws: int = 0
    """In bytes; 0 for a judge that may not add to that folder."""


class JudgeRequest(Struct, frozen=True):
    task: Task
    directory: str
    """What the task's paths are relative to."""
    integers: frozenset[int] = frozenset()
    """The integer literals in the candidate's source."""
    extents: frozenset[int] = frozenset()
    """Those of them that may be a problem's size."""
    stored_cases: tuple[Case, ...] = ()
    replay_only: bool = False
    """Run the stored cases and nothing else."""
    trace_path: str | None = None
    """Where to write the profile as a Chrome trace."""
    due: float | None = None
    """When the result must be there, on the judge's own clock."""
    lacks_kernels: bool = False
    """Whether the static checker has found that the source defines none, so that no other workload could launch one."""


class Judged(Struct, frozen=True):
    result: Result
    worn_out: bool = False
    """The judge's own state is in doubt, so the next candidate needs another."""
    trace: str | None = None
    """The profile as a Chrome trace, if the job asked for it."""


SanitizerTool = Literal["racecheck", "memcheck", "synccheck"]


class Sanitize(Struct, frozen=True):
    """The first message to a worker that is to run under compute-sanitizer."""

    tool: SanitizerTool
    kernels: tuple[str, ...]
    """The plain names of those to check."""
    gpu: str = ""
    scratch: str = ""
    """`Services.start_worker` fills in both."""
