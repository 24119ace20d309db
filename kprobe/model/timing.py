"""What was measured on a GPU. Times are in microseconds."""

from typing import Literal

from msgspec import Struct

SideName = Literal["candidate", "eager", "compiled", "rival"]

# How kprobe's ranges are named in a Chrome trace.
RANGE_PREFIX = "kprobe:"
PROBE_RANGE = "(probe)"


class Estimate(Struct, frozen=True):
    """A median with its 95% confidence interval."""

    median: float
    low: float
    high: float


class Side(Struct, frozen=True):
    """One timed implementation. Entry N of each side's `rounds` is from one round, but for a slow reference's."""

    rounds: tuple[float, ...]
    device: Estimate
    """From the call's first work on the device to its last, on every stream."""
    wall: Estimate
    """From the call to the end of its work, on the host's clock."""


class Conditions(Struct, frozen=True, omit_defaults=True):
    """The state of the GPU while it was timing."""

    cold_cache: bool
    tf32: bool
    sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    spoilers: tuple[str, ...] = ()
    """Why the figures may be off, a sentence each: throttling, other users of the device."""


class Timing(Struct, frozen=True):
    sides: dict[SideName, Side]
    speedups: dict[SideName, Estimate]
    """Each other side's time over the candidate's, from paired rounds where there are such."""
    conditions: Conditions


class Activity(Struct, frozen=True, omit_defaults=True):
    """A kernel, copy or wait. `start` counts from the first work of the whole call."""

    kind: Literal["kernel", "copy", "fill", "sync"]
    name: str
    start: float
    duration: float
    custom: bool = False
    """Whether it is the candidate's own kernel."""
    stream: int | None = None
    grid: tuple[int, int, int] | None = None
    block: tuple[int, int, int] | None = None
    registers: int | None = None
    shared_bytes: int | None = None
    occupancy: float | None = None
    """The share of the GPU's warp slots that the launch can fill, 0 to 1."""
    counters: dict[str, float] = {}
    """From ncu, by label."""


class Range(Struct, frozen=True):
    """An NVTX range around one module call, with what ran under it."""

    name: str
    side: SideName
    activities: tuple[Activity, ...]


class Roofline(Struct, frozen=True):
    """The least work that the problem needs, and this GPU's measured peaks."""

    bytes: int
    flops: int
    peak_bytes_per_second: float
    peak_flops_per_second: float

    @property
    def memory_floor(self) -> float:
        return 1e6 * self.bytes / self.peak_bytes_per_second

    @property
    def compute_floor(self) -> float:
        return 1e6 * self.flops / self.peak_flops_per_second


class Profile(Struct, frozen=True, omit_defaults=True):
    ranges: tuple[Range, ...]
    roofline: Roofline | None = None
    custom_share: float | None = None
    """The candidate's own kernels' share of its device time, 0 to 1."""
    limit: str | None = None
    """A plain sentence on what limits the candidate, where the figures support one."""
