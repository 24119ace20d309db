"""Where the time of one call goes: its activities in order, and summed by kernel."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from kprobe.model.timing import Activity, Profile, SideName
from kprobe.report import phrases
from kprobe.report.html.scale import LinearScale, Tick
from kprobe.report.printable import shorten

_Placed = tuple[str, Activity]  # with its range's name

_MOST_LANES = 8
_MOST_ROWS = 20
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


class TimelineRow(NamedTuple):
    """The activities of one name."""

    name: str
    style: str
    calls: int
    time: float
    share: float | None
    """Of the time that the GPU worked; None for a wait of the host's."""
    longest: Activity


class Group(NamedTuple):
    """The ranges of one name: a module may be called more than once."""

    name: str
    time: float
    share: float | None
    rows: list[TimelineRow]


class CallView(NamedTuple):
    side: SideName
    label: str
    lanes: list[Lane]
    ticks: list[Tick]
    groups: list[Group]
    other_time: float
    other_rows: int
    launches: int
    busy: float
    idle: float
    """Between the first work and the last."""


def call_views(profile: Profile) -> list[CallView]:
    """One for each side in which anything ran, the candidate first."""
    sides: defaultdict[SideName, list[_Placed]] = defaultdict(list)
    for traced in profile.ranges:
        sides[traced.side] += [(traced.name, activity) for activity in traced.activities]
    return [_call_view(side, sides[side]) for side in phrases.SIDE_LABELS if sides[side]]


def _call_view(side: SideName, placed: list[_Placed]) -> CallView:
    placed.sort(key=lambda pair: pair[1].start)
    work = [activity for _, activity in placed if activity.kind != "sync"]
    scale = LinearScale(max(_end(activity) for _, activity in placed))
    groups, hidden = _largest(_groups(placed, sum(activity.duration for activity in work)))
    busy = _covered(work)
    return CallView(
        side=side,
        label=phrases.SIDE_LABELS[side],
        lanes=_lanes(placed, scale),
        ticks=scale.ticks(lambda time: phrases.trimmed(phrases.duration(time))),
        groups=groups,
        other_time=sum(row.time for row in hidden),
        other_rows=len(hidden),
        launches=sum(activity.kind == "kernel" for activity in work),
        busy=busy,
        idle=max(round(max(map(_end, work)) - work[0].start - busy, 2), 0) if work else 0,
    )


def _groups(placed: Iterable[_Placed], total: float) -> Iterator[Group]:
    ranges: defaultdict[str, defaultdict[tuple[str, str], list[Activity]]] = defaultdict(lambda: defaultdict(list))
    for name, activity in placed:
        ranges[name][_style(activity), activity.name].append(activity)
    for name, namesakes in ranges.items():
        rows = sorted((_row(activities, total) for activities in namesakes.values()), key=_weight, reverse=True)
        time = sum(map(_weight, rows))
        yield Group(name, time, time / total if total > 0 else None, rows)


def _row(namesakes: Sequence[Activity], total: float) -> TimelineRow:
    longest = max(namesakes, key=lambda activity: activity.duration)
    time = sum(activity.duration for activity in namesakes)
    share = time / total if longest.kind != "sync" and total > 0 else None
    return TimelineRow(_short_name(longest.name), _style(longest), len(namesakes), time, share, longest)


def _weight(row: TimelineRow) -> float:
    return 0 if row.style == "sync" else row.time


def _largest(groups: Iterable[Group]) -> tuple[list[Group], list[TimelineRow]]:
    """The groups with only the call's largest rows left in them, and the other rows."""
    groups = list(groups)
    hidden = sorted((row for group in groups for row in group.rows), key=_weight, reverse=True)[_MOST_ROWS:]
    gone = set(map(id, hidden))
    kept = (group._replace(rows=[row for row in group.rows if id(row) not in gone]) for group in groups)
    return [group for group in kept if group.rows], hidden


def _lanes(placed: Sequence[_Placed], scale: LinearScale) -> list[Lane]:
    """One for each range and stream."""
    several_streams = len({activity.stream for _, activity in placed if activity.kind != "sync"}) > 1
    lanes: dict[str, list[Bar]] = {}
    waits: list[Bar] = []
    for name, activity in placed:
        label = f"{name}, stream {activity.stream}" if several_streams else name
        label = label if label in lanes or len(lanes) < _MOST_LANES else "others"
        _draw(waits if activity.kind == "sync" else lanes.setdefault(label, []), activity, scale)
    return [Lane(label, bars) for label, bars in [*lanes.items(), ("host waits", waits)] if bars]


def _draw(bars: list[Bar], activity: Activity, scale: LinearScale) -> None:
    left, width = min(scale(activity.start), 100 - _THINNEST), scale(activity.duration)
    if bars and width < _THINNEST and left + width <= bars[-1].left + bars[-1].width + _THINNEST / 2:
        return
    title = _short_name(activity.name) + (f": {phrases.duration(activity.duration)}" if activity.duration else "")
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
