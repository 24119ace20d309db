"""Say what limits a candidate, only where the figures support it."""

from collections.abc import Sequence

from kprobe.model.timing import Activity, Roofline, Side

_NEAR_THE_ROOF = 1.35
_LAUNCH_MICROSECONDS = 3.0
_SHORT_CALL_MICROSECONDS = 15.0  # up to here, a ratio to a tiny floor would promise what no kernel can give
_LOW_OCCUPANCY = 0.15
_DOMINANT = 0.5


def custom_share(activities: Sequence[Activity]) -> float | None:
    total = sum(activity.duration for activity in activities)
    return sum(activity.duration for activity in activities if activity.custom) / total if total else None


def explain_limit(side: Side, activities: Sequence[Activity], roofline: Roofline) -> str | None:
    time, floor = side.device.median, max(roofline.memory_floor, roofline.compute_floor)
    resource = "memory bandwidth" if roofline.memory_floor >= roofline.compute_floor else "arithmetic"
    if floor <= 0 or time < floor / _NEAR_THE_ROOF:
        return None  # it does less work than the reference does
    if time <= _NEAR_THE_ROOF * floor:
        return f"Limited by {resource}: it takes {time / floor:.2f} times the least that this GPU needs."
    gap = f"It takes {time / floor:.1f} times as long as {resource} allows"
    if time <= _LAUNCH_MICROSECONDS / _DOMINANT:
        return "Limited by the cost of launching: the problem is too small to fill this GPU."
    if time <= _SHORT_CALL_MICROSECONDS and floor < _LAUNCH_MICROSECONDS:
        gap = f"It takes {time:.1f} µs, where a launch alone takes about {_LAUNCH_MICROSECONDS:g}"
    busy = sum(activity.duration for activity in activities)
    longest = max(activities, key=lambda activity: activity.duration, default=None)
    if longest is None:
        return f"{gap}."
    if busy < _DOMINANT * (time - _LAUNCH_MICROSECONDS):
        return f"{gap}: the GPU waits for the host, and works for only {busy / time:.0%} of the call."
    name = longest.name.removeprefix("void ").replace("(anonymous namespace)::", "").split("(")[0].split("<")[0]
    if longest.duration < _DOMINANT * busy:
        return f"{gap}, spread over {len(activities)} launches, of which `{name}` is the longest."
    where = f"{gap}, and `{name}` takes {longest.duration / busy:.0%} of its device time"
    if longest.occupancy is not None and longest.occupancy < _LOW_OCCUPANCY:
        return f"{where}: its launch can fill only {max(0.01, longest.occupancy):.0%} of the GPU's warp slots."
    return f"{where}."
