"""What the rounds have shown of one side, and a store of that for references that need no paired rounds."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import msgspec
from msgspec import Struct

from kprobe.model.problem import Problem, Workload
from kprobe.model.timing import Range, Side, SideName
from kprobe.source.text import text_of
from kprobe.timing.statistics import estimate

# Such a call is mostly the host's work, whose noise outweighs the drift that paired rounds would cancel.
_WORTH_KEEPING_MICROSECONDS = 50_000.0
_STEADY = 0.01
_FRESH_SECONDS = 600.0


class Samples(Struct):
    """One figure for each round."""

    device: list[float] = []
    wall: list[float] = []
    overhangs: list[float] = []
    unexplained: list[float] = []
    """The judge's own time for a call, less what the worker reported."""
    ranges: tuple[Range, ...] = ()
    """From one profiled call."""

    def side(self) -> Side:
        return Side(tuple(self.device), estimate(self.device), estimate(self.wall))


class KeptSamples:
    """For one workload of a reference. All judges that use the same `folder` share them."""

    def __init__(self, folder: Path, problem: Problem, workload: Workload, conditions: object) -> None:
        reference = problem.reference
        texts = list(map(text_of, (*problem.helpers, *reference.library.modules)))
        terms = (
            reference.text,
            reference.library.places,
            texts,
            problem.entry_points,
            problem.operator,
            workload,
            conditions,
        )
        self._stem = folder / hashlib.sha256(repr(terms).encode(errors="replace")).hexdigest()

    def recall(self, side: SideName) -> Samples | None:
        return _fresh(self._stem.with_suffix(f".{side}"))

    def offer(self, side: SideName, samples: Samples) -> None:
        """They are kept if the call is slow, or if its times have not drifted since the last offer."""
        before = _fresh(last := self._stem.with_suffix(f".last-{side}"))
        is_kept = median(samples.wall) > _WORTH_KEEPING_MICROSECONDS or (before is not None and _agree(before, samples))
        (self._stem.with_suffix(f".{side}") if is_kept else last).write_bytes(msgspec.msgpack.encode(samples))


def _fresh(file: Path) -> Samples | None:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        if time.time() - file.stat().st_mtime < _FRESH_SECONDS:
            return msgspec.msgpack.decode(file.read_bytes(), type=Samples)
    return None


def _agree(first: Samples, second: Samples) -> bool:
    """The intervals of both must lie within the same narrow band."""
    device, wall = (estimate(first.device), estimate(second.device)), (median(first.wall), median(second.wall))
    is_steady = max(each.high for each in device) <= (1 + _STEADY) * min(each.low for each in device)
    return is_steady and max(wall) <= (1 + 2 * _STEADY) * min(wall)
