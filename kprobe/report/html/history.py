"""Earlier runs in the same report folder."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, structs

from kprobe.model.errors import KprobeError
from kprobe.model.progress import shortfall
from kprobe.model.result import Result, Run
from kprobe.model.store import read_header, read_results, stored_runs
from kprobe.model.timing import Estimate
from kprobe.model.verdict import VERDICTS, Verdict
from kprobe.report import phrases
from kprobe.report.html.scale import percent

_MOST_RUNS = 12
_COMMIT_DIGITS = 8


# Only the fields that history needs, so that reading skips the sources and the profiles.
class _Side(Struct):
    device: Estimate


class _Timing(Struct):
    sides: dict[str, _Side]


class _Result(Struct):
    candidate: str
    verdict: Verdict
    candidate_hash: str = ""
    reference_hash: str = ""
    timing: _Timing | None = None
    gpu: str | None = None


class Segment(NamedTuple):
    verdict: Verdict
    number: int
    left: float
    width: float


class RunView(NamedTuple):
    started: str
    device: str
    totals: str
    segments: list[Segment]


class Entry(Struct):
    """One candidate in one run."""

    started: str
    commit: str
    verdict: Verdict
    time: float | None
    remark: str
    is_comparable: bool
    width: float = 0.0


class History:
    """The runs before `run`, newest first. A run that cannot be read is left out: the report matters more."""

    def __init__(self, out: Path, run: Run) -> None:
        self._run = run
        self._earlier: defaultdict[str, list[tuple[Run, _Result]]] = defaultdict(list)
        self.runs = [run_view(run, Counter(result.verdict for result in run.results))]
        for header, results in _earlier_runs(out, run):
            self.runs.append(run_view(header, Counter(result.verdict for result in results)))
            for result in results:
                self._earlier[result.candidate].append((header, result))
            if len(self.runs) == _MOST_RUNS:
                break

    def of(self, result: Result) -> list[Entry]:
        """This run first; empty for a candidate that no earlier run has."""
        if result.candidate not in self._earlier:
            return []
        timing = phrases.gpu_timing(result)
        now = timing.sides["candidate"].device.median if timing else None
        entries = [Entry(self._run.started, _commit(self._run), result.verdict, now, "this run", is_comparable=True)]
        entries += [self._entry(header, old, result) for header, old in self._earlier[result.candidate]]
        comparable = [entry for entry in entries if entry.is_comparable]
        longest = max(entry.time or 0 for entry in comparable)
        for entry in comparable:
            entry.width = percent(entry.time or 0, longest)
        return entries

    def _entry(self, header: Run, old: _Result, result: Result) -> Entry:
        side = old.timing.sides.get("candidate") if old.timing and header.environment.device != "cpu" else None
        other_problem = old.reference_hash != result.reference_hash
        obstacle = "another reference" if other_problem else phrases.other_conditions(header, self._run)
        obstacle = obstacle or (f"on {old.gpu}" if old.gpu and result.gpu and old.gpu != result.gpu else None)
        # Only a file that changed is remarked on: an unchanged one may load others that did.
        remark = obstacle or ("other source" if old.candidate_hash != result.candidate_hash else "")
        time = side.device.median if side else None
        return Entry(header.started, _commit(header), old.verdict, time, remark, not obstacle)


def _commit(run: Run) -> str:
    commit, dash, mark = (run.commit or "").partition("-")
    return commit[:_COMMIT_DIGITS] + dash + mark


def run_view(run: Run, counts: Mapping[Verdict, int]) -> RunView:
    segments, before, total = [], 0, sum(counts.values())
    for verdict in reversed(VERDICTS):
        if number := counts.get(verdict):
            segments.append(Segment(verdict, number, percent(before / total), percent(number / total)))
            before += number
    totals = phrases.totals(counts) + (f" ({run.unfinished})" if run.unfinished else "")
    return RunView(run.started, phrases.device(run.environment), totals, segments)


def _earlier_runs(out: Path, run: Run) -> Iterator[tuple[Run, list[_Result]]]:
    own: Run | None = structs.replace(run, results=(), unfinished=None, damaged=())
    for path in reversed(stored_runs(out)):
        with suppress(KprobeError):
            header, damaged = read_header(path), list[str]()
            if header == own:
                own = None  # an earlier run may have started in the same second
            elif header.started <= run.started and (results := list(read_results(path, _Result, damaged))):
                header = structs.replace(header, damaged=tuple(damaged))
                unfinished = shortfall(header, [result.candidate for result in results])
                yield structs.replace(header, planned=None, unfinished=unfinished), results
