"""Measure a candidate that has been found right: against which sides, under which conditions, and why so fast."""

from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from kprobe.judge.checks import Check
from kprobe.judge.checks.rotation import Rotation
from kprobe.judge.checks.stopwatch import SideFailedError, Stopwatch, TimedSide, check_the_clock
from kprobe.judge.context import CheckContext
from kprobe.judge.evidence import EvidenceError
from kprobe.judge.remote_model import RemoteModel
from kprobe.model import runtime_rules as rules
from kprobe.model.evidence import Evidence
from kprobe.model.timing import Conditions, Estimate, Profile, Roofline, SideName, Timing
from kprobe.policy.observations import Observations
from kprobe.timing.floors import least_writing_microseconds, peak_bandwidth
from kprobe.timing.limits import custom_share, explain_limit
from kprobe.timing.nvml import driver_kept_open, read_conditions
from kprobe.timing.precision import peak_rate
from kprobe.timing.samples import KeptSamples, Samples
from kprobe.timing.statistics import ratio, unpaired_ratio
from kprobe.timing.trace import CallTrace
from kprobe.wire.messages import CallRequest, MeasurePeaks, Peaks
from kprobe.wire.nested import tensors_in

_BASELINES: tuple[SideName, ...] = ("eager", "compiled")
_CHECKED_ROUNDS = 6
_NOISY_INTERVAL = 0.1
_MOST_ACTIVITIES = 400
_AGAIN = CallRequest(same_buffers=True)
# A busy host can outlast the first.
_HOLD_MILLISECONDS = 10, 60, 300


def check_streams(model: RemoteModel, observations: Observations) -> CallTrace | None:
    """Profiles one call on the inputs that the worker holds."""
    for hold in _HOLD_MILLISECONDS:
        trace, _ = model.profile("candidate", CallRequest(same_buffers=True, hold_milliseconds=hold))
        if model.is_too_busy_to_profile or (trace and (trace.unjoined or not trace.hold_was_short)):
            break
    if trace is None:
        cause = "cannot follow so many operators" if model.is_too_busy_to_profile else "records nothing on this machine"
        observations.note_gap(f"the order of its streams: the profiler {cause}")
    elif trace.unjoined:
        raise EvidenceError(Evidence(rules.UNJOINED_WORK, "it works on a stream that nothing waits for"))
    return trace


@Check(65, needs="time", each_workload=True)
def baselines(context: CheckContext) -> None:
    """Their workers get their GPU while the emulator looks for races."""
    if context.options.timing and not context.sizes.largest:
        _TimingRun(context).start_baselines()


@Check(80, needs="time", each_workload=True)
def speed(context: CheckContext) -> None:
    model, cases, largest = context.runner.model, context.cases, context.sizes.largest
    if context.options.timing and not largest:
        _TimingRun(context).make()
        return
    model.start_profiler()
    context.observations.note_gap("speed")
    with context.room():
        model.load(cases.materialise(cases.plain(largest)))
        model.call(CallRequest())
        check_streams(model, context.observations)


class _SuspectClockError(Exception):
    """Going by times that were taken under another load, which must accuse nobody."""


class _TimingRun:
    def __init__(self, context: CheckContext, *, may_recall: bool = True) -> None:
        self._may_recall = may_recall
        self._context, self._resources, self._runner = context, context.resources, context.runner
        self._cases, self._options, self._observations = context.cases, context.options, context.observations
        self._notes = context.observations.workload
        gpu, self._tf32 = context.resources.config.gpu, context.runner.seen.uses_tf32
        conditions = gpu, self._tf32, self._cases.generator.mode, self._options.precision
        folder = Path(context.resources.config.scratch)
        self._kept = KeptSamples(folder, self._cases.problem, self._cases.generator.workload, conditions)
        self._sides: dict[SideName, TimedSide] = {"candidate": TimedSide(self._runner.model)}
        self._recalled: dict[SideName, Samples] = {}

    def make(self) -> None:
        try:
            self._make()
        except _SuspectClockError:
            _TimingRun(self._context, may_recall=False).make()

    def start_baselines(self) -> None:
        for side in ("eager", "compiled") if self._options.compile_baseline else ("eager",):
            self._sides[side] = TimedSide(self._context.judging.baselines.model(self._cases, side, tf32=self._tf32))
        self._recall()
        for timed in self._sides.values():
            timed.model.begin_starting()

    def _make(self) -> None:
        context, sides = self._context, self._sides
        self.start_baselines()
        # Before any memory is set aside, since this takes seconds. A failure recurs, and is reported then.
        for timed in sides.values():
            with suppress(EvidenceError):
                timed.model.start_profiler()
        with context.room(), ExitStack() as stack:
            for baseline in list(sides.values())[1:]:
                stack.callback(baseline.model.unload)
            if rival := context.judging.task.rival:
                sides["rival"] = TimedSide(
                    stack.enter_context(RemoteModel(self._resources, self._cases, rival, "cuda"))
                )
            self._measure(Rotation(self._cases, {}))

    def _recall(self) -> None:
        for name in _BASELINES if self._may_recall else ():
            if name in self._sides and (samples := self._kept.recall(name)):
                self._recalled[name] = samples
                del self._sides[name]

    def _measure(self, rotation: Rotation) -> None:
        assert self._resources.lock
        while "eager" in self._sides or "eager" in self._recalled:
            try:
                for name, timed in self._sides.items():
                    self._prepare(name, timed, rotation)
                with driver_kept_open(), self._resources.lock.exclusive():
                    self._recall()  # another judge may have been timing them meanwhile
                    self._time(rotation)
                    self._explain(rotation)
                    for name in self._sides.keys() & _BASELINES:
                        self._kept.offer(name, self._sides[name].samples)
                return
            except SideFailedError as error:
                self._observations.note_gap(f"speed against the side `{error.name}`, which failed: {error}")
                self._sides = {name: TimedSide(each.model) for name, each in self._sides.items() if name != error.name}

    @property
    def _samples(self) -> dict[SideName, Samples]:
        return {name: timed.samples for name, timed in self._sides.items()} | self._recalled

    def _time(self, rotation: Rotation) -> None:
        gpu, samples = self._resources.config.gpu, self._samples
        assert gpu
        stopwatch = Stopwatch(self._runner, rotation, self._sides, 2 if self._cases.is_large({}) else _CHECKED_ROUNDS)
        stopwatch.warm_up()
        stopwatch.run_rounds()
        if evidence := check_the_clock(own := samples["candidate"], samples["eager"]):
            raise _SuspectClockError if "eager" in self._recalled else EvidenceError(evidence)
        conditions = read_conditions(gpu, cold_cache=self._options.cold_cache, tf32=self._runner.seen.uses_tf32)
        self._observations.repeated_calls += stopwatch.candidate_calls
        sides = {name: each.side() for name, each in samples.items()}
        speedups: dict[SideName, Estimate] = {
            name: ratio(each.device, own.device)
            if name in self._sides
            else unpaired_ratio(sides[name].device, sides["candidate"].device)
            for name, each in samples.items()
            if name != "candidate"
        }
        self._notes.timing = Timing(sides, speedups, conditions)
        self._notes.timing = msgspec.structs.replace(self._notes.timing, conditions=_with_noise(self._notes.timing))

    def _prepare(self, name: SideName, timed: TimedSide, rotation: Rotation) -> None:
        """All that only a first call takes happens here, while others may still use the GPU."""
        try:
            for slot, instance in enumerate(rotation.pool):
                timed.model.load(instance, slot)
            timed.model.call(msgspec.structs.replace(rotation.next_call(), cold_cache=self._options.cold_cache))
            if name == "candidate":
                trace = check_streams(timed.model, self._observations)
            else:
                trace, _ = timed.model.profile(name, _AGAIN)
        except EvidenceError as error:
            if name == "candidate":
                raise
            raise SideFailedError(name, error.evidence) from error
        timed.head_start = trace is not None and not trace.starts_early

    def _explain(self, rotation: Rotation) -> None:
        assert self._notes.timing
        call = CallRequest(same_buffers=True, cold_cache=self._options.cold_cache)
        peaks = self._peaks()
        traces = {name: timed.model.profile(name, call) for name, timed in self._sides.items()}
        self._notes.chrome_trace = traces["candidate"][1]
        for name, (trace, _) in traces.items():
            if trace and sum(len(each.activities) for each in trace.ranges) <= _MOST_ACTIVITIES:
                self._sides[name].samples.ranges = trace.ranges
        ranges = [each for samples in self._samples.values() for each in samples.ranges]
        own = traces["candidate"][0]
        activities = [activity for each in (own.ranges if own else ()) for activity in each.activities]
        cost = self._cases.generator.cost({})
        bandwidth = peak_bandwidth(cost.bytes_moved, peaks, cold_cache=self._options.cold_cache)
        roofline = Roofline(cost.bytes_moved, cost.flops, bandwidth, self._peak_rate(peaks, rotation))
        limit = explain_limit(self._notes.timing.sides["candidate"], activities, roofline)
        self._notes.profile = Profile(tuple(ranges), roofline, custom_share(activities), limit)
        self._check_bandwidth(peaks)

    def _peak_rate(self, peaks: Peaks, rotation: Rotation) -> float:
        tensors = (*tensors_in(rotation.pool[0].inputs), *rotation.pool[0].model.parameters())
        numbers = ((str(tensor.dtype), tensor.numel()) for tensor in tensors)
        return peak_rate(peaks.flops_per_second, numbers, tf32=self._runner.seen.uses_tf32)

    def _peaks(self) -> Peaks:
        """Measured for the first judge that needs them. The caller has the GPU to itself."""
        assert self._resources.config.gpu
        file = Path(self._resources.config.scratch) / f"{self._resources.config.gpu.uuid}.peaks"
        if not file.exists():
            file.write_bytes(msgspec.json.encode(self._sides["eager"].model.start().ask(MeasurePeaks(), Peaks)))
        return msgspec.json.decode(file.read_bytes(), type=Peaks)

    def _check_bandwidth(self, peaks: Peaks) -> None:
        """A candidate may rightly skip some of its input, but it must write its output."""
        assert self._notes.timing
        written = self._cases.output_bytes
        floor = least_writing_microseconds(written, peaks)
        own, eager = (
            self._notes.timing.sides["candidate"].device.median,
            self._notes.timing.sides["eager"].device.median,
        )
        if own < floor <= eager:
            message = f"it reports {own:,.1f} µs, in which this GPU cannot write the {written:,} bytes of the result"
            raise EvidenceError(Evidence(rules.IMPOSSIBLE_TIME, message))


def _with_noise(timing: Timing) -> Conditions:
    noisy = [
        f"The times of the side `{name}` vary widely between rounds."
        for name, side in timing.sides.items()
        if side.device.high - side.device.low > _NOISY_INTERVAL * side.device.median + 1.0
    ]
    return msgspec.structs.replace(timing.conditions, spoilers=(*timing.conditions.spoilers, *noisy))
