"""How far a candidate is from what this GPU allows."""

from typing import Literal, NamedTuple

from kprobe.model.result import Result
from kprobe.model.timing import Roofline, SideName, Timing
from kprobe.report import phrases
from kprobe.report.html.scale import LogScale, Tick, is_positive


class Limit(NamedTuple):
    bound: Literal["memory", "compute"]
    floor: float
    """The least time that the problem can take."""
    distance: float
    """The candidate's time over that."""
    roofline: Roofline


class Point(NamedTuple):
    name: SideName
    label: str
    y: float
    distance: float
    bytes_per_second: float
    flops_per_second: float


class Chart(NamedTuple):
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    roof: list[tuple[float, float]]
    """Where the slope starts, and the ridge from which the roof is flat."""
    x: float
    roof_y: float
    """The roof over this problem."""


class RooflineView(NamedTuple):
    points: list[Point]
    chart: Chart | None
    """None for a problem that does no arithmetic, which a logarithmic axis has no place for."""


def limit_of(result: Result) -> Limit | None:
    timing, profile = phrases.gpu_timing(result), phrases.gpu_profile(result)
    if timing is None or profile is None or (roofline := profile.roofline) is None:
        return None
    time = timing.sides["candidate"].device.median
    if not all(
        map(is_positive, (time, roofline.bytes, roofline.peak_bytes_per_second, roofline.peak_flops_per_second))
    ):
        return None
    floor = max(roofline.memory_floor, roofline.compute_floor)
    return Limit("memory" if floor == roofline.memory_floor else "compute", floor, time / floor, roofline)


def roofline_view(limit: Limit, timing: Timing) -> RooflineView:
    roofline = limit.roofline
    times = {name: timing.sides[name].device.median for name in phrases.SIDE_LABELS if name in timing.sides}
    points = [
        Point(
            name,
            phrases.SIDE_LABELS[name],
            0,
            time / limit.floor,
            1e6 * roofline.bytes / time,
            1e6 * roofline.flops / time,
        )
        for name, time in times.items()
        if is_positive(time)
    ]
    if roofline.flops <= 0:
        return RooflineView(points, None)
    rates = [point.flops_per_second for point in points]
    up = LogScale.around(roofline.peak_flops_per_second, 1e6 * roofline.flops / limit.floor, *rates)
    placed = [point._replace(y=_from_top(up(point.flops_per_second))) for point in points]
    return RooflineView(placed, _chart(limit, up))


def _chart(limit: Limit, up: LogScale) -> Chart:
    roofline = limit.roofline
    bandwidth, peak = roofline.peak_bytes_per_second, roofline.peak_flops_per_second
    intensity, ridge = roofline.flops / roofline.bytes, peak / bandwidth
    across = LogScale.around(intensity, ridge, ridge / 10)
    start = max(10.0**across.first, 10.0**up.first / bandwidth)
    return Chart(
        x_ticks=across.ticks(lambda value: f"{value:g}"),
        y_ticks=[Tick(_from_top(tick.at), tick.label) for tick in up.ticks(_rate)],
        roof=[(across(start), _from_top(up(start * bandwidth))), (across(ridge), _from_top(up(peak)))],
        x=across(intensity),
        roof_y=_from_top(up(min(peak, intensity * bandwidth))),
    )


def _rate(flops_per_second: float) -> str:
    return phrases.trimmed(phrases.quantity(flops_per_second, ""))


def _from_top(height: float) -> float:
    return round(100 - height, 2)
