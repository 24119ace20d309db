"""Whether a run is whole."""

from collections.abc import Sequence
from datetime import datetime, timezone

from kprobe.model.result import Run


def now() -> str:
    """For a run's `started` and `ended`."""
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def shortfall(header: Run, judged: Sequence[str]) -> str | None:
    """`unfinished: 3 of 5`, for a run with results for these candidates. None if it is whole."""
    has_ended = header.ended is not None or header.planned is None
    if header.planned:
        done, total = sum(map(set(judged).__contains__, header.planned)), len(header.planned)
    elif has_ended:
        done, total = len(judged), len(judged) + len(header.damaged)
    else:
        return f"unfinished: {len(judged):,} of an unknown number"
    return None if has_ended and done == total else f"unfinished: {done:,} of {total:,}"


def unjudged(run: Run) -> list[str]:
    """The candidates that it set out to judge, and has no result for."""
    judged = {result.candidate for result in run.results}
    return [name for name in run.planned or () if name not in judged]
