"""Whether a candidate got slower than its base."""

from typing import NamedTuple

from kprobe.model.result import Result
from kprobe.model.timing import Estimate, Timing
from kprobe.report.phrases import gpu_timing
from kprobe.timing.statistics import Slowdown, estimate, ratio, slowdown, unpaired_ratio, unpaired_slowdown


class Speed(NamedTuple):
    answer: Slowdown
    ratio: Estimate
    """The new time over the old."""
    old: float
    new: float
    spoilers: tuple[str, ...]


def against_rival(result: Result, limit: float) -> Speed | None:
    """From the rounds in which the candidate and its base were timed together."""
    timing = gpu_timing(result)
    if timing is None or "rival" not in timing.sides:
        return None
    new, old = timing.sides["candidate"], timing.sides["rival"]
    answer = slowdown(new.rounds, old.rounds, limit=limit)
    factor = ratio(new.rounds, old.rounds)
    return Speed(answer, factor, old.device.median, new.device.median, timing.conditions.spoilers)


def across_runs(base: Result, head: Result, limit: float) -> Speed | None:
    """From two runs. If eager PyTorch slowed down as much between them, the machine is to blame."""
    before, after = gpu_timing(base), gpu_timing(head)
    if before is None or after is None:
        return None
    old, new = before.sides["candidate"], after.sides["candidate"]
    answer = unpaired_slowdown(new.rounds, old.rounds, limit=limit)
    if answer == "slower":
        steadied = [time / _drift(before, after) for time in new.rounds]
        answer = "slower" if unpaired_slowdown(steadied, old.rounds, limit=limit) == "slower" else "cannot tell"
    factor = unpaired_ratio(estimate(new.rounds), estimate(old.rounds))
    spoilers = tuple(dict.fromkeys(before.conditions.spoilers + after.conditions.spoilers))
    return Speed(answer, factor, old.device.median, new.device.median, spoilers)


def _drift(before: Timing, after: Timing) -> float:
    if "eager" not in before.sides or "eager" not in after.sides or before.conditions.tf32 != after.conditions.tf32:
        return 1.0
    return unpaired_ratio(after.sides["eager"].device, before.sides["eager"].device).median or 1.0
