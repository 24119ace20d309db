"""What the rounds have shown of one side, and a store of that for references which are slow to time."""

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
        file = self._stem.with_suffix(f".{side}")
        with suppress(FileNotFoundError, msgspec.DecodeError):
            if time.time() - file.stat().st_mtime < _FRESH_SECONDS:
                return msgspec.msgpack.decode(file.read_bytes(), type=Samples)
        return None

    def offer(self, side: SideName, samples: Samples) -> None:
        if median(samples.wall) > _WORTH_KEEPING_MICROSECONDS:
            self._stem.with_suffix(f".{side}").write_bytes(msgspec.msgpack.encode(samples))
