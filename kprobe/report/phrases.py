"""The figures and sentences that every format words alike."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

from kprobe.model.case import Sizes
from kprobe.model.finding import Finding
from kprobe.model.result import Environment, Result
from kprobe.model.timing import Estimate, Profile, SideName, Timing
from kprobe.model.verdict import VERDICTS, Verdict

SIDE_LABELS: dict[SideName, str] = {
    "candidate": "candidate",
    "rival": "base",
    "eager": "eager PyTorch",
    "compiled": "torch.compile",
}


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


def sizes(knobs: Sizes) -> str:
    return ", ".join(f"{name}={size}" for name, size in knobs.items())


def versus(speedup: Estimate, other: str) -> str:
    """A speed-up in words. It claims a difference only where the interval shows one."""
    if speedup.low > 1:
        return f"{figure(speedup.median)}x as fast as {other}"
    if 0 < speedup.median <= speedup.high < 1:
        return f"{figure(1 / speedup.median)}x as slow as {other}"
    return f"no measurable difference from {other}"


def speed(timing: Timing) -> str:
    """The candidate's time, and how it stands to each other side's."""
    others = (
        f"{versus(speedup, SIDE_LABELS[name])} ({duration(timing.sides[name].device.median)})"
        for name, speedup in timing.speedups.items()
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


def failure_notes(result: Result) -> list[str]:
    """The smallest case and its replay command, but for what the findings say already."""
    if result.failure is None:
        return []
    said = "\n".join(note for finding in result.findings for note in finding.notes)
    facts = {"smallest case": result.failure.description, "replay": result.failure.replay}
    return [f"{label}: {fact}" for label, fact in facts.items() if fact and fact not in said]


def by_severity(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: ("error", "warning", "note").index(finding.severity))
