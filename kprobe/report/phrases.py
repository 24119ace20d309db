"""The figures and sentences that every format words alike."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Literal

from kprobe.model.case import Sizes
from kprobe.model.comparison import Comparison
from kprobe.model.finding import Finding
from kprobe.model.result import Environment, Result, Run
from kprobe.model.timing import Profile, SideName, Timing
from kprobe.model.verdict import VERDICTS, Verdict
from kprobe.timing.statistics import LEAST_ROUNDS

Standing = Literal["faster", "slower", "level", "unclear"]

SIDE_LABELS: dict[SideName, str] = {
    "candidate": "candidate",
    "rival": "base",
    "eager": "eager PyTorch",
    "compiled": "torch.compile",
}
_LEVEL_WITHIN = 1.05
_DAMAGED_SHOWN = 10


def gpu_timing(result: Result) -> Timing | None:
    """The result's timing, if it is a GPU's. The emulator's time says nothing about a kernel."""
    timing = result.timing
    return timing if result.device != "cpu" and timing and "candidate" in timing.sides else None


def gpu_profile(result: Result) -> Profile | None:
    return result.profile if result.device != "cpu" else None


def figure(value: float) -> str:
    """Three significant digits, and every digit before the point."""
    if not math.isfinite(value) or value == 0:
        return f"{value:g}"
    rounded = float(f"{value:.3g}")
    return f"{value:,.{max(2 - math.floor(math.log10(abs(rounded))), 0)}f}"


def duration(microseconds: float) -> str:
    if microseconds >= 1e7:
        return f"{figure(microseconds / 1e6)} s"
    return f"{figure(microseconds / 1e3)} ms" if microseconds >= 1e5 else f"{figure(microseconds)} µs"


def quantity(value: float, unit: str) -> str:
    """With a decimal prefix: 134 MB."""
    for prefix in ("", "k", "M", "G", "T"):
        if value < 999.5 or prefix == "T":
            break
        value /= 1000
    return f"{figure(value) if prefix else round(value)} {prefix}{unit}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def sizes(axes: Sizes) -> str:
    return ", ".join(f"{name}={size}" for name, size in axes.items())


def share(part: float) -> str:
    """In per cent. Only none is 0%, and only all is 100%."""
    if 0 < part < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= part < 1 - 1e-9 else f"{part:.0%}"


def trimmed(text: str) -> str:
    """A round figure without the zeros after its point."""
    return re.sub(r"\.0+\b|(\.\d*[1-9])0+\b", r"\1", text)


def moment(iso: str) -> str:
    return f"{iso[:10]} {iso[11:16]} UTC" if iso else "at an unknown time"


def has_interval(timing: Timing) -> bool:
    """With too few rounds, the range of the times stands in for a 95% interval, and shows nothing."""
    return len(timing.sides["candidate"].rounds) >= LEAST_ROUNDS


def standing(timing: Timing, other: SideName) -> Standing:
    """Only an interval that leaves out 1 shows a difference, and only one that is narrow around 1 shows none."""
    speedup = timing.speedups[other]
    if not has_interval(timing) or not 0 < speedup.low <= speedup.median <= speedup.high < math.inf:
        return "unclear"
    if speedup.low > 1:
        return "faster"
    if speedup.high < 1:
        return "slower"
    return "level" if speedup.low >= 1 / _LEVEL_WITHIN and speedup.high <= _LEVEL_WITHIN else "unclear"


def versus(timing: Timing, other: SideName) -> str:
    speedup, label = timing.speedups[other], SIDE_LABELS[other]
    match standing(timing, other):
        case "faster":
            return f"{figure(speedup.median)}x as fast as {label}"
        case "slower":
            return f"{figure(1 / speedup.median)}x as slow as {label}"
        case "level":
            return f"no measurable difference from {label}"
    if not has_interval(timing):
        return f"too few rounds to compare with {label}"
    return f"too noisy to tell: {figure(speedup.low)}x to {figure(speedup.high)}x as fast as {label}"


def speed(timing: Timing) -> str:
    """The candidate's time, and how it stands to each other side's."""
    others = (
        f"{versus(timing, name)} ({duration(timing.sides[name].device.median)})"
        for name in timing.speedups
        if name != "candidate" and name in timing.sides
    )
    return ", ".join([duration(timing.sides["candidate"].device.median), *others])


def device(environment: Environment) -> str:
    return "the CPU emulator" if environment.device == "cpu" else environment.gpu or "the GPU"


def totals(verdicts: Iterable[Verdict] | Mapping[Verdict, int]) -> str:
    """`3 candidates: 2 pass, 1 wrong`."""
    counts = Counter(verdicts)
    listed = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in reversed(VERDICTS) if counts[verdict])
    return count(counts.total(), "candidate") + (f": {listed}" if listed else "")


def gaps(run: Run) -> list[str]:
    """What keeps it from being whole: `unfinished: 3 of 5`, and the lines that cannot be read."""
    more = len(run.damaged) - _DAMAGED_SHOWN
    rest = [f"{count(more, 'more line')} cannot be read."] if more > 0 else []
    return [*filter(None, [run.unfinished]), *run.damaged[:_DAMAGED_SHOWN], *rest]


def failure_notes(result: Result) -> list[str]:
    """The smallest case and its replay command, but for what the findings say already."""
    if result.failure is None:
        return []
    said = "\n".join(note for finding in result.findings for note in finding.notes)
    facts = {"smallest case": result.failure.description, "replay": result.failure.replay}
    return [f"{label}: {fact}" for label, fact in facts.items() if fact and fact not in said]


def by_severity(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: ("error", "warning", "note").index(finding.severity))


def other_conditions(old: Run, new: Run) -> str | None:
    """What about `old` keeps its times from being set beside those of `new`."""
    if device(old.environment) != device(new.environment):
        return f"on {device(old.environment)}"
    if old.options.cold_cache != new.options.cold_cache:
        return "with a cold cache" if old.options.cold_cache else "with a warm cache"
    differing = (name for name in ("precision", "mode") if getattr(old.options, name) != getattr(new.options, name))
    return next((f"with another --{name}" for name in differing), None)


def gate_headline(comparison: Comparison) -> str:
    """`Gate failed: 1 slower, 3 ok`."""
    counts = Counter(change.outcome for change in comparison.changes)
    listed = ", ".join(
        count(n, outcome) if "failure" in outcome else f"{n:,} {outcome}" for outcome, n in counts.items()
    )
    return f"Gate {'passed' if comparison.passed else 'failed'}" + (f": {listed}" if listed else "")
