"""Each side's time on one axis, and the spread of its rounds."""

from typing import NamedTuple

from kprobe.model.timing import Side, SideName, Timing
from kprobe.report.html.roofline import Limit
from kprobe.report.html.scale import LinearScale, is_positive, percent
from kprobe.report.phrases import SIDE_LABELS

_MOST_DOTS = 120
_SPREADS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)


class SideView(NamedTuple):
    name: SideName
    label: str
    side: Side
    width: float
    dots: list[tuple[float, int]]
    """Rounds, across by their distance from the median, and down in the order that they ran."""
    interval: tuple[float, float]
    """The left edge and the width of the median's interval among the dots."""


class SpeedView(NamedTuple):
    sides: list[SideView]
    limit_at: float | None
    spread: int
    """Per cent from a median to either edge of its dots."""


def speed_view(timing: Timing, limit: Limit | None) -> SpeedView:
    sides = {name: timing.sides[name] for name in SIDE_LABELS if name in timing.sides}
    scale = LinearScale(max(limit.floor if limit else 0.0, *(side.device.median for side in sides.values())))
    furthest = max((abs(_deviation(time, side)) for side in sides.values() for time in side.rounds), default=0.0)
    spread = next((spread for spread in _SPREADS if spread >= furthest), _SPREADS[-1])
    views = [_side_view(name, side, scale, spread) for name, side in sides.items()]
    return SpeedView(views, scale(limit.floor) if limit else None, round(100 * spread))


def _side_view(name: SideName, side: Side, scale: LinearScale, spread: float) -> SideView:
    def place(time: float) -> float:
        return percent(0.5 + _deviation(time, side) / (2 * spread))

    rounds = side.rounds[:: len(side.rounds) // _MOST_DOTS + 1]
    dots = [(place(time), round(15 + 70 * (index + 0.5) / len(rounds))) for index, time in enumerate(rounds)]
    low, high = place(side.device.low), place(side.device.high)
    width = max(scale(side.device.median), 0.3)
    return SideView(name, SIDE_LABELS[name], side, width, dots, (low, round(max(high - low, 0), 2)))


def _deviation(time: float, side: Side) -> float:
    return time / side.device.median - 1 if is_positive(side.device.median) else 0.0
