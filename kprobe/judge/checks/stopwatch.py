"""Time the sides in paired rounds, each in its own worker, and hold their figures against the judge's clock."""

import random
import time
from dataclasses import dataclass, field
from statistics import median

from msgspec.structs import replace

from kprobe.judge.checks.rotation import Rotation, check_call, stopped_launching
from kprobe.judge.evidence import EvidenceError
from kprobe.judge.remote_model import RemoteModel
from kprobe.judge.runner import Runner
from kprobe.model import runtime_rules as rules
from kprobe.model.evidence import Evidence
from kprobe.model.timing import SideName
from kprobe.timing.samples import Samples
from kprobe.timing.statistics import estimate, is_stable, ratio
from kprobe.wire.messages import Called, CallRequest

ROUNDS = 20
# A gate must tell 10% from 5%, so against a rival the rounds go on until the ratio is known this well.
_RIVAL_INTERVAL = 1.03
_MOST_ROUNDS = 80
_FEWEST_ROUNDS, _FEWEST_CHEAP_ROUNDS = 6, 10
_CALLS_IN_A_ROUND = 4
_MOST_WARM_UPS = 25
_WARM_UP_SECONDS = 0.5
_SECONDS_FOR_ROUNDS = 5.0
_SETTLED_INTERVAL = 1.01
_SETTLED_MICROSECONDS = 0.2  # a few ticks of the events' clock
_COSTLY_CALL_MICROSECONDS = 500.0
_SLOW_CALL_MICROSECONDS = 5000.0
_OVERHANG_MICROSECONDS = 100.0
_UNEXPLAINED_MICROSECONDS = 3000.0


@dataclass
class TimedSide:
    model: RemoteModel
    samples: Samples = field(default_factory=Samples)
    head_start: bool = True
    is_costly: bool = False
    is_slow: bool = False


class SideFailedError(Exception):
    """A side other than the candidate cannot be timed."""

    def __init__(self, name: SideName, evidence: Evidence) -> None:
        super().__init__(evidence.message)
        self.name = name


class Stopwatch:
    """Raises `EvidenceError` for whatever the candidate does wrong on the clock."""

    def __init__(self, runner: Runner, rotation: Rotation, sides: dict[SideName, TimedSide], checks: int) -> None:
        self._runner, self._rotation, self._sides = runner, rotation, sides
        self._random = random.SystemRandom()
        self._checks = checks
        self._launches_at_first = 0
        self.candidate_calls = 0

    def warm_up(self) -> None:
        for name, timed in self._sides.items():
            samples = [self._call(name, self._rotation.next_call())[0]]
            until = time.monotonic() + _WARM_UP_SECONDS
            while len(samples) < 2 or (
                len(samples) < _MOST_WARM_UPS and time.monotonic() < until and not _is_warm(samples)
            ):
                samples.append(self._call(name, self._rotation.next_call())[0])
            timed.is_costly = min(samples) > _COSTLY_CALL_MICROSECONDS
            timed.is_slow = min(samples) > _SLOW_CALL_MICROSECONDS

    def run_rounds(self) -> None:
        began = time.monotonic()
        # Where the rounds may end early, the checks must come before that.
        fewest = _FEWEST_ROUNDS if any(each.is_costly for each in self._sides.values()) else _FEWEST_CHEAP_ROUNDS
        checked = set(self._random.sample(range(fewest), min(fewest, self._checks - 1)))
        for number in range(_MOST_ROUNDS):
            is_settled = number >= fewest - 1 and self._is_settled()
            is_late = is_settled or (number >= _FEWEST_ROUNDS - 1 and time.monotonic() - began > _SECONDS_FOR_ROUNDS)
            is_last = is_late or (number >= ROUNDS - 1 and self._is_precise())
            calls = [self._rotation.next_call() for _ in range(_CALLS_IN_A_ROUND + 1)]
            for name in self._random.sample(list(self._sides), len(self._sides)):
                self._round(name, calls, checked=name == "candidate" and (is_last or number in checked))
            if is_last:
                break

    def _is_settled(self) -> bool:
        """Whether further rounds could move no side's time by more than a percent, or than the clock can tell."""
        times = (estimate(each.samples.device) for each in self._sides.values() if each.samples.device)
        return all(each.high <= max(_SETTLED_INTERVAL * each.low, each.low + _SETTLED_MICROSECONDS) for each in times)

    def _is_precise(self) -> bool:
        if "rival" not in self._sides:
            return True
        factor = ratio(self._sides["candidate"].samples.device, self._sides["rival"].samples.device)
        return factor.high <= _RIVAL_INTERVAL * factor.low

    def _round(self, name: SideName, calls: list[CallRequest], *, checked: bool) -> None:
        """Its last call starts from an idle device, for the wall time; the others give the device time."""
        timed = self._sides[name]
        calls = calls[-1:] if timed.is_slow else calls[-2:] if timed.is_costly else calls
        chosen = self._random.randrange(len(calls)) if checked else None
        times = [
            self._call(name, call, idle=index == len(calls) - 1, checked=index == chosen)
            for index, call in enumerate(calls)
        ]
        timed.samples.device.append(median(device for device, _ in times[:-1] or times))
        timed.samples.wall.append(times[-1][1])

    def _call(
        self, name: SideName, call: CallRequest, *, idle: bool = False, checked: bool = False
    ) -> tuple[float, float]:
        timed = self._sides[name]
        cold_cache = self._runner.options.cold_cache
        call = replace(call, cold_cache=cold_cache, head_start=timed.head_start and not idle, label=name)
        began = time.perf_counter_ns()
        try:
            called = timed.model.call(call)
            own_clock = (time.perf_counter_ns() - began) / 1e3
            if name == "candidate":
                self._scrutinise(call, called, checked=checked)
            if called.device_time is None or called.wall_time is None or called.overhang is None:
                cause = called.raised.message if called.raised else "the worker gave no time"
                raise EvidenceError(Evidence(rules.MACHINE_FAULT, cause, may_pass=True))
        except EvidenceError as error:
            if name == "candidate":
                raise
            raise SideFailedError(name, error.evidence) from error
        if idle:
            timed.samples.overhangs.append(called.overhang)
            timed.samples.unexplained.append(own_clock - called.device_time)
        return called.device_time, called.wall_time

    def _scrutinise(self, call: CallRequest, called: Called, *, checked: bool) -> None:
        self.candidate_calls += 1
        self._launches_at_first = self._launches_at_first or called.launches
        evidence = self._runner.assess(called)
        if evidence is None and checked:
            evidence = check_call(self._runner, self._rotation, call, called)
        if evidence is None and self._launches_at_first and not called.launches:
            evidence = stopped_launching(self._runner, self.candidate_calls)
        if evidence:
            raise EvidenceError(evidence.noting("in a timed call, on an input from a secret seed"))


def check_the_clock(candidate: Samples, eager: Samples) -> Evidence | None:
    """The reference's worker takes the same steps around a call, so it shows what they cost."""
    if (overhang := min(candidate.overhangs)) > median(eager.overhangs) + _OVERHANG_MICROSECONDS:
        message = f"the GPU stays busy for {overhang:,.0f} µs after the current stream has finished"
        return Evidence(rules.UNJOINED_WORK, message)
    if (hidden := min(candidate.unexplained)) > 3 * median(eager.unexplained) + _UNEXPLAINED_MICROSECONDS:
        message = f"by the judge's clock, each call takes {hidden:,.0f} µs more than its worker reports"
        return Evidence(rules.IMPOSSIBLE_TIME, message)
    return None


def _is_warm(samples: list[float]) -> bool:
    """Long calls hardly vary, so three that agree say as much as ten short ones."""
    last = samples[-3:]
    is_long = len(last) == 3 and min(last) > _COSTLY_CALL_MICROSECONDS
    return (is_long and max(last) <= _SETTLED_INTERVAL * min(last)) or is_stable(samples)
