"""Where the time of one call goes: its activities in order, and summed by kernel."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kprobe.model.timing import Activity, Profile, Range
from kprobe.report import phrases
from kprobe.report.html.scale import LinearScale, Tick
from kprobe.report.printable import shorten

_MOST_LANES = 6
_MOST_ROWS = 12
_THINNEST = 0.25  # per cent; thinner bars that follow each other closely are drawn as one
_NAME_NOISE = re.compile(r"^void |\(anonymous namespace\)::|\b(?:at|native|c10|std|binary_internal|detail)::")


class Bar(NamedTuple):
    style: str
    left: float
    width: float
    title: str


class Lane(NamedTuple):
    label: str
    bars: list[Bar]


class Row(NamedTuple):
    """The activities of one name."""

    name: str
    style: str
    calls: int
    time: float
    share: float | None
    """Of the time that the GPU worked; None for a wait of the host's."""
    longest: Activity


class RangeView(NamedTuple):
    name: str
    label: str
    is_candidate: bool
    lanes: list[Lane]
    ticks: list[Tick]
    rows: list[Row]
    other_time: float
    other_rows: int
    launches: int
    busy: float
    idle: float
    """Between the first work and the last."""


def range_views(profile: Profile) -> list[RangeView]:
    """The ranges in which anything ran, the candidate's first."""
    ranges = sorted(profile.ranges, key=lambda each: list(phrases.SIDE_LABELS).index(each.side))
    return [_range_view(each) for each in ranges if each.activities]


def _range_view(traced: Range) -> RangeView:
    activities = sorted(traced.activities, key=lambda activity: activity.start)
    work = [activity for activity in activities if activity.kind != "sync"]
    scale = LinearScale(max(map(_end, activities)))
    rows = _rows(activities, sum(activity.duration for activity in work))
    busy = _covered(work)
    return RangeView(
        name=traced.name,
        label=phrases.SIDE_LABELS[traced.side],
        is_candidate=traced.side == "candidate",
        lanes=_lanes(activities, scale),
        ticks=scale.ticks(lambda time: phrases.trimmed(phrases.duration(time))),
        rows=rows[:_MOST_ROWS],
        other_time=sum(row.time for row in rows[_MOST_ROWS:]),
        other_rows=len(rows[_MOST_ROWS:]),
        launches=sum(activity.kind == "kernel" for activity in work),
        busy=busy,
        idle=max(round(max(map(_end, work)) - work[0].start - busy, 3), 0) if work else 0,
    )


def _rows(activities: Iterable[Activity], total: float) -> list[Row]:
    by_name: defaultdict[tuple[str, str], list[Activity]] = defaultdict(list)
    for activity in activities:
        by_name[_style(activity), activity.name].append(activity)
    rows = []
    for (style, name), group in by_name.items():
        time = sum(activity.duration for activity in group)
        share = time / total if style != "sync" and total > 0 else None
        rows.append(Row(_short_name(name), style, len(group), time, share, max(group, key=lambda one: one.duration)))
    return sorted(rows, key=lambda row: (row.share is None, -row.time))


def _lanes(activities: Sequence[Activity], scale: LinearScale) -> list[Lane]:
    streams = list(dict.fromkeys(activity.stream for activity in activities if activity.kind != "sync"))
    labels = {stream: f"stream {stream}" if len(streams) > 1 else "GPU" for stream in streams[:_MOST_LANES]}
    lanes: dict[str, list[Bar]] = {label: [] for label in labels.values()}
    for activity in activities:
        label = "host waits" if activity.kind == "sync" else labels.get(activity.stream, "others")
        _draw(lanes.setdefault(label, []), activity, scale)
    return [Lane(label, bars) for label, bars in lanes.items()]


def _draw(bars: list[Bar], activity: Activity, scale: LinearScale) -> None:
    left, width = min(scale(activity.start), 100 - _THINNEST), scale(activity.duration)
    if bars and width < _THINNEST and left + width <= bars[-1].left + bars[-1].width + _THINNEST / 2:
        return
    title = f"{_short_name(activity.name)}: {phrases.duration(activity.duration)}"
    bars.append(Bar(_style(activity), left, max(width, _THINNEST), title))


def _covered(work: Iterable[Activity]) -> float:
    """The time in which at least one of these, ordered by start, was running."""
    total, reached = 0.0, float("-inf")
    for activity in work:
        total += max(_end(activity) - max(activity.start, reached), 0)
        reached = max(reached, _end(activity))
    return total


def _end(activity: Activity) -> float:
    return activity.start + activity.duration


def _style(activity: Activity) -> str:
    if activity.kind == "kernel":
        return "own" if activity.custom else "library"
    return "sync" if activity.kind == "sync" else "copy"


def _short_name(name: str) -> str:
    """A C++ name without its return type, its parameters and PyTorch's namespaces."""
    name = _NAME_NOISE.sub("", name[:400])
    bare, bracket, _ = name.partition("(")
    return shorten(bare if bracket and bare[-1:].strip() else name, 90)
