"""Give the results of a KernelBench run folder in KernelBench's files and scores."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from kprobe.batch.replies import save
from kprobe.batch.static_result import text_hash
from kprobe.batch.tasks import KERNELBENCH_SAMPLE
from kprobe.kernelbench import scores
from kprobe.kernelbench.arguments import to_precision
from kprobe.kernelbench.record import KernelExecResult, to_record
from kprobe.kernelbench.recorded import RESULTS_FILE, asked_precision, is_ours, read_recorded
from kprobe.model.errors import KprobeError
from kprobe.model.options import Precision, Task
from kprobe.model.ownership import not_ours
from kprobe.model.result import Result, Run
from kprobe.model.store import writing
from kprobe.report import phrases
from kprobe.report.printable import one_line, shorten

_REASON_CHARACTERS = 200
_SCORES_FILE = "pass_at_k_results.json"


class _Level(NamedTuple):
    """One `eval_results.json` holds one level of one run."""

    folder: Path
    number: int


Records = dict[tuple[int, int], KernelExecResult]
"""By problem and sample."""


class RunFolders:
    """Those tasks that are named as KernelBench names its samples. Any others are passed over."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self._levels: dict[_Level, dict[tuple[int, int], str]] = {}
        for path in (Path(task.candidate) for task in tasks):
            if match := KERNELBENCH_SAMPLE.fullmatch(path.name):
                level, problem, sample = map(int, match.groups())
                self._levels.setdefault(_Level(path.parent, level), {})[problem, sample] = str(path)
        self._results: dict[str, Result] = {}
        self._levels_in = Counter(level.folder for level in self._levels)
        self._namesakes = Counter(folder.name for folder in {folder.resolve() for folder in self._levels_in})

    def require_places(self, out: Path) -> None:
        """Refuses, before anything is judged, where `conclude` would have to replace someone else's files."""
        for level in self._levels:
            self._place(level, out)

    def precision(self) -> Precision | None:
        """The lower one that the samples were written for, if any."""
        asked = {to_precision(asked_precision(level.folder)) for level in self._levels}
        if len(asked) > 1:
            raise KprobeError(
                f"these runs are for {' and '.join(sorted(asked))}: judge them apart, or give --precision."
            )
        return next((each for each in asked if each != "float32"), None)

    def noted(self, result: Result) -> Result:
        if KERNELBENCH_SAMPLE.fullmatch(Path(result.candidate).name):
            self._results[result.candidate] = replace(result, sources={}, output="", profile=None)
        return result

    def conclude(self, run: Run, out: Path) -> str:
        """Write KernelBench's files under `out`, and return the summary to show."""
        lines = []
        for level, samples in self._levels.items():
            records = {
                key: to_record(self._results[samples[key]], run.environment, strict=run.options.strict)
                for key in sorted(samples)
            }
            lines += ["", *_conclude(level, records, run, self._place(level, out)), *self._changes(level, records)]
        return "".join(f"{one_line(line)}\n" for line in lines)

    def _place(self, level: _Level, out: Path) -> Path:
        folder = level.folder.resolve()
        if len(self._levels) == 1 and out.resolve() != folder and not _foreign_file(out):
            return out
        name = folder.name if self._namesakes[folder.name] == 1 else f"{folder.name}-{text_hash(str(folder))[:6]}"
        place = out / "kernelbench" / f"{name}-level{level.number}"
        if file := _foreign_file(place):
            raise not_ours(file)
        return place

    def _changes(self, level: _Level, records: Records) -> Iterator[str]:
        if self._levels_in[level.folder] > 1:
            return  # its file does not say which level it is about
        try:
            recorded = read_recorded(level.folder)
        except KprobeError as error:
            yield f"Not compared with the recorded results: {error}"
            return
        known = {key: recorded[key] for key in records if key in recorded}
        changed = {key: old for key, old in known.items() if old.correctness != records[key].correctness}
        if known:
            yield f"Changed from {level.folder / RESULTS_FILE}: {len(changed):,} of {len(known):,}"
        for (problem, sample), old in changed.items():
            now = records[problem, sample].metadata["kprobe"]
            reason = shorten(now["summary"], _REASON_CHARACTERS)
            yield f"  problem {problem}, sample {sample}: {old.outcome} -> {now['verdict']}: {reason}"


def _foreign_file(place: Path) -> Path | None:
    """kprobe's results carry its name, and its scores are those that count the results beside them."""
    results, passes = place / RESULTS_FILE, place / _SCORES_FILE
    if os.path.lexists(results) and (results.is_symlink() or not is_ours(place) or not read_recorded(place)):
        return results
    if not os.path.lexists(passes):
        return None
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        counted, recorded = json.loads(passes.read_bytes())["metadata"], read_recorded(place).values()
        totals = len(recorded), sum(entry.correctness for entry in recorded)
        if recorded and totals == (counted["total_evaluated_samples"], counted["total_correct_samples"]):
            return None
    return passes


def _conclude(level: _Level, records: Records, run: Run, place: Path) -> list[str]:
    problems: dict[int, list[KernelExecResult]] = {}
    entries: dict[int, list[dict[str, Any]]] = {}
    for (problem, sample), record in records.items():
        problems.setdefault(problem, []).append(record)
        entries.setdefault(problem, []).append({"sample_id": sample, **record.model_dump()})
    passes = scores.pass_at_k(problems)
    with writing(place):  # so that a write which fails leaves no scores beside another run's results
        (place / _SCORES_FILE).unlink(missing_ok=True)
    file = save(place / RESULTS_FILE, json.dumps(entries, indent=2) + "\n")
    save(place / _SCORES_FILE, json.dumps(passes, indent=2) + "\n")
    timed = run.environment.device == "cuda" and run.options.timing
    fast = [f"fast_{p:g} {share:.3f}" for p, share in scores.fast_p(problems, timed=timed).items()]
    extent = f"{phrases.count(len(records), 'sample')} of {phrases.count(len(problems), 'problem')}"
    lines = [
        f"KernelBench level {level.number}, {extent}, in {run.options.precision or 'float32'}: {file}",
        "  " + ", ".join(f"{name.removeprefix('avg_')} {value:.3f}" for name, value in passes["averages"].items()),
        "  " + ", ".join(fast) + ("" if timed else " (the other thresholds need times from a GPU)"),
    ]
    if undecided := sum(record.metadata["kprobe"]["verdict"] == "inconclusive" for record in records.values()):
        lines.append(f"  {undecided:,} inconclusive, counted as not correct")
    return lines
