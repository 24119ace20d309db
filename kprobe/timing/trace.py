"""Read the Chrome trace of one call: what ran on the device, under which range, and on whose behalf."""

import math
import re
from dataclasses import dataclass
from typing import Literal

import msgspec
from msgspec import Struct, field

from kprobe.model.timing import PROBE_RANGE, RANGE_PREFIX, Activity, Range, SideName
from kprobe.timing.kernel_names import is_in_pytorch

_KINDS: dict[str, Literal["kernel", "copy", "fill"]] = {"kernel": "kernel", "gpu_memcpy": "copy", "gpu_memset": "fill"}
_HOST_WAIT = re.compile(r"cu(da)?(Device|Ctx|Stream|Event)Synchronize")
_ANY_WAIT = re.compile(r"Synchronize|StreamWaitEvent|Query|Memcpy(DtoH)?(_v2)?$|Free")
_OF_PYTORCH = re.compile(
    r"triton_(poi|red|per|tem|for|unk|spl)_|(void |std::enable_if<[^(]*::type )?(at|at_cuda_detail)::"
)
_LIBRARY = re.compile(
    r"cublas|cudnn|cutlass\w*_(simt|tensorop)|xmma|nvjet|gemm_\d|gemv|splitKreduce|cusparse|cufft|_fft"
)
_NAME_LIMIT = 300
_LAUNCH_MICROSECONDS = 500
_WARP = 32
_RESERVED_SHARED_BYTES = 1024  # the driver takes them for each block


class _Arguments(Struct):
    correlation: int | None = None
    stream: int | None = None
    grid: tuple[int, int, int] | None = None
    block: tuple[int, int, int] | None = None
    registers: int | None = field(default=None, name="registers per thread")
    shared_bytes: int | None = field(default=None, name="shared memory")
    occupancy: float | None = field(default=None, name="est. achieved occupancy %")


class _Event(Struct):
    name: str = ""
    cat: str = ""
    ts: float = 0.0
    dur: float = 0.0
    args: _Arguments = field(default_factory=_Arguments)

    @property
    def end(self) -> float:
        return self.ts + self.dur

    def holds(self, other: "_Event") -> bool:
        return self.ts <= other.ts <= self.end


class _Gpu(Struct):
    processors: int = field(default=0, name="numSms")
    threads: int = field(default=0, name="maxThreadsPerMultiprocessor")
    registers: int = field(default=0, name="regsPerMultiprocessor")
    shared_bytes: int = field(default=0, name="sharedMemPerMultiprocessor")

    def occupancy(self, launch: _Arguments) -> float | None:
        """In percent. torch's own estimate is 0 for every kernel that opts in to over 48 KB of shared memory."""
        if not (launch.grid and launch.block and launch.registers and self.processors and self.threads):
            return None
        threads = _WARP * max(1, math.ceil(math.prod(launch.block) / _WARP))
        room = min(self.threads // threads, self.registers // (launch.registers * threads))
        if launch.shared_bytes:
            room = min(room, self.shared_bytes // (launch.shared_bytes + _RESERVED_SHARED_BYTES))
        resident = min(room, math.prod(launch.grid) / self.processors)
        return round(100 * resident * threads / self.threads, 1) if room else None


class _Document(Struct):
    events: list[_Event] = field(name="traceEvents")
    gpus: list[_Gpu] = field(default_factory=list, name="deviceProperties")


@dataclass(frozen=True)
class CallTrace:
    ranges: tuple[Range, ...]
    own_kernels: tuple[str, ...]
    library_kernels: tuple[str, ...]
    """Those of a vendor library that the candidate called itself, not through PyTorch."""
    unjoined: bool
    """Some stream's work is not ordered before the end of the call."""
    starts_early: bool
    """Some stream does not wait for the work queued before the call, so a head start would hide its time."""
    hold_was_short: bool
    """Work was queued on another stream only after the hold had ended, so its order proves nothing."""


def read_trace(text: str, side: SideName) -> CallTrace | None:
    """None unless both of kprobe's own marker kernels were recorded: an empty trace proves nothing."""
    try:
        document = msgspec.json.decode(text, type=_Document, strict=False)
    except msgspec.DecodeError:
        return None
    events, gpu = document.events, next(iter(document.gpus), _Gpu())
    for event in events:
        if event.args.occupancy == 0:
            event.args.occupancy = gpu.occupancy(event.args)
    host = [event for event in events if event.cat in ("cuda_runtime", "cuda_driver")]
    issued = {event.args.correlation: event for event in host}
    ranges = [event for event in events if event.cat == "user_annotation" and event.name.startswith(RANGE_PREFIX)]
    ranges.sort(key=lambda event: event.ts)
    work = [(event, issued.get(event.args.correlation, event)) for event in events if event.cat in _KINDS]
    work.sort(key=lambda pair: pair[0].ts)
    probes = [event for event in ranges if event.name == RANGE_PREFIX + PROBE_RANGE]
    marks = [[event for event, launch in work if probe.holds(launch)] for probe in probes]
    if len(marks) != 2 or not all(marks):
        return None
    opening, closing = marks[0][-1], marks[1][0]
    work = [(event, launch) for event, launch in work if launch.ts > probes[0].end and not probes[1].holds(launch)]
    host = [event for event in host if probes[0].end < event.ts < probes[1].ts]
    operators = [event for event in events if event.cat == "cpu_op" and event.name.startswith("aten::")]
    direct = [event for event, launch in work if event.cat == "kernel" and _is_direct(event, launch, operators)]
    own = [event for event in direct if not _LIBRARY.search(event.name)]
    aside = [(event, launch) for event, launch in work if event.args.stream != opening.args.stream]
    waits = [event for event in host if _ANY_WAIT.search(event.name)]
    return CallTrace(
        _group(work + [(event, event) for event in host if _HOST_WAIT.match(event.name)], ranges, own, side),
        tuple(dict.fromkeys(event.name[:_NAME_LIMIT] for event in own)),
        tuple(dict.fromkeys(event.name[:_NAME_LIMIT] for event in direct if _LIBRARY.search(event.name))),
        unjoined=any(_is_unjoined(event, launch, opening, closing, waits) for event, launch in aside),
        starts_early=any(event.ts < opening.ts for event, _ in aside),
        hold_was_short=any(launch.end + _LAUNCH_MICROSECONDS > opening.ts for _, launch in aside),
    )


def _is_direct(kernel: _Event, launch: _Event, operators: list[_Event]) -> bool:
    """A graph's replay lies under no operator, so there only a kernel's name tells that it is PyTorch's."""
    is_replayed_library = "GraphLaunch" in launch.name and (_LIBRARY.search(kernel.name) or is_in_pytorch(kernel.name))
    return not (_OF_PYTORCH.match(kernel.name) or is_replayed_library or any(op.holds(launch) for op in operators))


def _is_unjoined(event: _Event, launch: _Event, opening: _Event, closing: _Event, waits: list[_Event]) -> bool:
    """The current stream is held up while the call is queued, so work that ignores it runs before the opening mark."""
    if event.ts >= closing.ts or event.end > closing.end:
        return True
    return event.ts < opening.ts and not any(wait.ts > launch.ts for wait in waits)


def _group(
    work: list[tuple[_Event, _Event]], ranges: list[_Event], own: list[_Event], side: SideName
) -> tuple[Range, ...]:
    """Each activity goes under the innermost range around its launch, and starts count from the call's first."""
    origin = min((event.ts for event, _ in work if event.cat in _KINDS), default=0.0)
    custom = set(map(id, own))
    grouped: dict[int, list[Activity]] = {}
    reached = 0.0
    stream_ends: dict[int | None, float] = {}
    for event, launch in sorted(work, key=lambda pair: pair[1].ts):
        around = [index for index, candidate in enumerate(ranges) if candidate.holds(launch)]
        if event.cat in _KINDS:
            # A kernel that is started early mostly waits for the one before it on its stream.
            waited = min(max(0.0, stream_ends.get(event.args.stream, event.ts) - event.ts), event.dur)
            stream_ends[event.args.stream] = event.end
            activity = _activity(event, event.ts + waited - origin, event.dur - waited, custom=id(event) in custom)
            reached = max(reached, activity.start + activity.duration)
        else:  # the host's wait is stretched by the hold, so only its place is kept
            activity = Activity("sync", event.name, reached, 0.0)
        if around:
            grouped.setdefault(around[-1], []).append(activity)
    return tuple(
        Range(ranges[index].name.removeprefix(RANGE_PREFIX), side, tuple(activities))
        for index, activities in grouped.items()
    )


def _activity(event: _Event, start: float, duration: float, *, custom: bool) -> Activity:
    details = event.args
    return Activity(
        _KINDS[event.cat],
        event.name[:_NAME_LIMIT],
        round(start, 3),
        round(duration, 3),
        custom,
        details.stream,
        details.grid,
        details.block,
        details.registers,
        details.shared_bytes,
        None if details.occupancy is None else details.occupancy / 100,
    )
