"""Measure a candidate that has been found right: against which sides, under which conditions, and why so fast."""

from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from kprobe.judge.baselines import Baselines
from kprobe.judge.evidence import EvidenceError
from kprobe.judge.examiner import Examiner
from kprobe.judge.repeats import Rotation, is_large
from kprobe.judge.resolved_job import Submission
from kprobe.judge.resources import JudgeResources
from kprobe.judge.runner import WorkerRunner
from kprobe.judge.stopwatch import SideFailedError, Stopwatch, TimedSide
from kprobe.model import runtime_rules as rules
from kprobe.model.evidence import Evidence
from kprobe.model.timing import Conditions, Estimate, Profile, Roofline, SideName, Timing
from kprobe.policy.observations import Observations
from kprobe.timing.limits import custom_share, explain_limit
from kprobe.timing.nvml import read_conditions
from kprobe.timing.statistics import ratio
from kprobe.timing.trace import CallTrace
from kprobe.wire.messages import CallRequest, MeasurePeaks, Peaks
from kprobe.wire.nested import tensors_in

_CHECKED_ROUNDS = 6
_NOISY_INTERVAL = 0.1
_MOST_ACTIVITIES = 400
# The L2 cache takes writes faster than memory does, but not this much faster.
_FASTEST_WRITING = 4
_AGAIN = CallRequest(same_buffers=True)
# A busy host can outlast the first.
_HOLD_MILLISECONDS = 10, 60, 300


def check_streams(runner: WorkerRunner, observations: Observations) -> CallTrace | None:
    """Profiles one call on the inputs that the worker holds."""
    for hold in _HOLD_MILLISECONDS:
        trace, _ = runner.profile("candidate", CallRequest(same_buffers=True, hold_milliseconds=hold))
        if trace and (trace.unjoined or not trace.hold_was_short):
            break
    if trace is None:
        observations.note_gap("the order of its streams: the profiler records nothing on this machine")
    elif trace.unjoined:
        raise EvidenceError(Evidence(rules.UNJOINED_WORK, "it works on a stream that nothing waits for"))
    return trace


class SpeedCheck:
    def __init__(
        self, resources: JudgeResources, baselines: Baselines, examiner: Examiner, observations: Observations
    ) -> None:
        self._baselines = baselines
        self._resources, self._examiner, self._observations = resources, examiner, observations
        self._case_source, self._options = examiner.case_source, examiner.options
        self._cost = self._case_source.problem.cost({})
        self.timing: Timing | None = None
        self.profile: Profile | None = None
        self.chrome_trace = ""

    def start_baselines(self) -> None:
        """Before any memory is set aside for the timing, since this takes seconds and needs next to none."""
        for runner in self._baseline_runners().values():
            with suppress(EvidenceError):  # it fails again when it is measured, and is reported there
                runner.start_profiler()

    def _baseline_runners(self) -> dict[SideName, WorkerRunner]:
        return {
            side: self._baselines.runner(self._case_source, side, tf32=self._examiner.uses_tf32)
            for side in (("eager", "compiled") if self._options.compile_baseline else ("eager",))
        }

    def measure(self, rival: Submission | None) -> None:
        assert self._resources.lock
        rotation = Rotation(self._case_source, {}, frugal=is_large(self._case_source, {}))
        with ExitStack() as stack:
            sides: dict[SideName, TimedSide] = {"candidate": TimedSide(self._examiner.runner)}
            for name, baseline in self._baseline_runners().items():
                sides[name] = TimedSide(baseline)
                stack.callback(baseline.unload)
            if rival:
                sides["rival"] = TimedSide(
                    stack.enter_context(WorkerRunner(self._resources, self._case_source, rival, "cuda"))
                )
            while "eager" in sides:
                try:
                    for name, timed in sides.items():
                        self._prepare(name, timed, rotation)
                    with self._resources.lock.exclusive():
                        self._time(sides, rotation)
                        self._explain(sides, rotation)
                    return
                except SideFailedError as error:
                    self._observations.note_gap(f"speed against the side `{error.name}`, which failed: {error}")
                    sides = {name: TimedSide(each.runner) for name, each in sides.items() if name != error.name}

    def _time(self, sides: dict[SideName, TimedSide], rotation: Rotation) -> None:
        gpu = self._resources.config.gpu
        assert gpu
        checks = 2 if is_large(self._case_source, {}) else _CHECKED_ROUNDS
        stopwatch = Stopwatch(self._examiner, rotation, sides, checks)
        stopwatch.warm_up()
        stopwatch.run_rounds()
        conditions = read_conditions(gpu, cold_cache=self._options.cold_cache, tf32=self._examiner.uses_tf32)
        self._observations.repeated_calls += stopwatch.candidate_calls
        own = sides["candidate"].device
        speedups: dict[SideName, Estimate] = {
            name: ratio(timed.device, own) for name, timed in sides.items() if name != "candidate"
        }
        self.timing = Timing({name: timed.side() for name, timed in sides.items()}, speedups, conditions)
        self.timing = msgspec.structs.replace(self.timing, conditions=_with_noise(self.timing))

    def _prepare(self, name: SideName, timed: TimedSide, rotation: Rotation) -> None:
        """Builds, compilation and the profiler's start all happen here, while others may still use the GPU."""
        try:
            for slot, instance in enumerate(rotation.pool):
                timed.runner.load(instance, slot)
            timed.runner.call(_AGAIN)
            if name == "candidate":
                trace = check_streams(timed.runner, self._observations)
            else:
                trace, _ = timed.runner.profile(name, _AGAIN)
        except EvidenceError as error:
            if name == "candidate":
                raise
            raise SideFailedError(name, error.evidence) from error
        timed.head_start = trace is not None and not trace.starts_early

    def _explain(self, sides: dict[SideName, TimedSide], rotation: Rotation) -> None:
        assert self.timing
        call = CallRequest(same_buffers=True, cold_cache=self._options.cold_cache)
        peaks = self._peaks(sides["eager"].runner)
        traces = {name: timed.runner.profile(name, call) for name, timed in sides.items()}
        self.chrome_trace = traces["candidate"][1]
        ranges = [
            each
            for trace, _ in traces.values()
            if trace and sum(len(each.activities) for each in trace.ranges) <= _MOST_ACTIVITIES
            for each in trace.ranges
        ]
        own = traces["candidate"][0]
        activities = [activity for each in (own.ranges if own else ()) for activity in each.activities]
        flops = peaks.flops_per_second[self._precision(rotation)]
        roofline = Roofline(self._cost.bytes_moved, self._cost.flops, peaks.bytes_per_second, flops)
        limit = explain_limit(self.timing.sides["candidate"], activities, roofline)
        self.profile = Profile(tuple(ranges), roofline, custom_share(activities), limit)
        self._check_bandwidth(peaks)

    def _precision(self, rotation: Rotation) -> str:
        sizes = {tensor.element_size() for tensor in tensors_in(rotation.pool[0].inputs) if tensor.is_floating_point()}
        return "half" if sizes == {2} else "tf32" if self._examiner.uses_tf32 else "float32"

    def _peaks(self, reference: WorkerRunner) -> Peaks:
        """Measured for the first judge that needs them. The caller has the GPU to itself."""
        assert self._resources.config.gpu
        file = Path(self._resources.config.scratch) / f"{self._resources.config.gpu.uuid}.peaks"
        if not file.exists():
            file.write_bytes(msgspec.json.encode(reference.start().ask(MeasurePeaks(), Peaks)))
        return msgspec.json.decode(file.read_bytes(), type=Peaks)

    def _check_bandwidth(self, peaks: Peaks) -> None:
        """A candidate may rightly skip some of its input, but it must write its output."""
        assert self.timing
        written = self._case_source.output_bytes
        floor = 1e6 * written / peaks.bytes_per_second / _FASTEST_WRITING
        own, eager = self.timing.sides["candidate"].device.median, self.timing.sides["eager"].device.median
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
