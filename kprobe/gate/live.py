"""Judge a base revision and the working tree in one go."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from kprobe.batch import JudgePool
from kprobe.batch.static_result import problem_hash
from kprobe.gate import decide
from kprobe.gate.builds import Builds
from kprobe.gate.edits import Edits
from kprobe.gate.git import Repository
from kprobe.gate.kept_verdicts import KeptVerdicts
from kprobe.gate.pairing import Pair, Trees, pair_up
from kprobe.gate.speed import against_rival
from kprobe.model.comparison import Change, Comparison
from kprobe.model.options import Options, Task
from kprobe.model.project import COPY_MARKER
from kprobe.model.result import Result
from kprobe.model.verdict import is_accepted
from kprobe.project.operator_files import is_operator_file


class Gate:
    """`judge` comes first, then `conclude`. The base's copy and both builds live in `scratch`."""

    def __init__(
        self,
        base: str,
        paths: Sequence[Path],
        reference: Path | None,
        references: Path | None,
        entry: str | None,
        scratch: Path,
    ) -> None:
        repository = Repository.around(Path.cwd())
        commit = repository.resolve(base)
        self._label = commit[:12] if commit.startswith(base) else f"{base} ({commit[:12]})"
        if fork := repository.fork_point(base):
            commit, self._label = fork, f"the merge base with {base} ({fork[:12]})"
        self._scratch = scratch
        trees = Trees(repository.root, scratch / "base")
        repository.export(commit, trees.base)
        (trees.base / COPY_MARKER).touch()
        self.pairs, self._removed = pair_up(trees, paths, reference, references, entry)
        self._edits = Edits(trees, self.pairs, repository.files())
        self._builds = Builds(repository, trees, self._edits)
        self.pairs, self._skipped = self._due(self.pairs)
        self._before: dict[str, Result] = {}
        self._after: dict[str, Result] = {}

    def _due(self, pairs: list[Pair]) -> tuple[list[Pair], list[Pair]]:
        """Those to judge, and the operators that the change does not touch."""
        operators = [pair for pair in pairs if is_operator_file(Path(pair.head.candidate))]
        is_built = self._builds.has_command and bool(self._edits.sources)
        touched = [pair for pair in operators if is_built or self._edits.touch(pair)]
        # A module that none of them uses can still keep the package from being imported.
        touched = touched or [pair for pair in operators if self._edits.reach(pair.head.candidate)][:1]
        skipped = [pair for pair in operators if pair not in touched]
        return [pair for pair in pairs if pair not in skipped], skipped

    def judge(self, session: JudgePool, out: Path) -> Iterator[Result]:
        """The working tree's results, as they come. The base's are kept in `out` for the next run."""
        if not self.pairs:
            return
        self._builds.make(self._scratch, session.environment.device, session.on_status)
        options = replace(session.options, compile_baseline=False)
        self._judge_base(options, session.on_status, KeptVerdicts(out, options, session.environment))
        for task, judged in session.judge([self._head_task(pair) for pair in self.pairs]):
            self._after[task.candidate] = self._builds.excuse(judged) if self._builds.head.failure else judged
            yield self._after[task.candidate]

    def conclude(self, session: JudgePool, max_slowdown: float, *, allow_unjudged: bool) -> Comparison:
        notes = list(self._builds.notes(list(self._before.values()), list(self._after.values())))
        timed = session.environment.device == "cuda" and session.options.timing
        if not timed:
            cause = "--no-timing was given" if session.environment.device == "cuda" else "that needs a GPU"
            notes.append(f"Speed was not gated: {cause}.")
        tasks = [task for pair in self.pairs for task in (pair.head, pair.base) if task]
        rebuilt = self._builds.take_in_more_than(tasks)
        blind_spots = self._builds.unbuilt(list(self._after.values())) | self._bypassed()
        changes = list(map(decide.removed, self._removed))
        for pair in self.pairs:
            edited = rebuilt or self._edits.reach(pair.head.candidate)
            change = self._change(pair, max_slowdown, session.options.strict, timed=timed, edited=edited)
            blind_spot = blind_spots.get(change.candidate)
            changes.append(decide.unseen(change, blind_spot) if blind_spot else change)
        skipped = [Path(pair.head.candidate).stem for pair in self._skipped]
        comparison = decide.conclude(
            self._label, changes, max_slowdown, notes, allow_unjudged=allow_unjudged, skipped=skipped
        )
        # The candidates may have passed on an installed copy.
        breaks_the_build = self._builds.head.failure and not self._builds.base.failure
        return replace(comparison, passed=False, obstacle=None) if breaks_the_build else comparison

    def _bypassed(self) -> dict[str, str]:
        tasks = (replace(pair.head, python_path=self._builds.head.python_path) for pair in self.pairs)
        advice = "install the project with `pip install -e`, or set `build` in [tool.kprobe]"
        return {
            task.candidate: f"{name} changed, but it does not import that package from this repository: {advice}."
            for task in tasks
            if (name := self._edits.bypassed(task))
        }

    def _judge_base(self, options: Options, status: Callable[[str], None], kept: KeptVerdicts) -> None:
        tasks = [replace(pair.base, python_path=self._builds.base.python_path) for pair in self.pairs if pair.base]
        # What a `build` command makes may differ from run to run.
        digests = {task: self._edits.base_digest(task) for task in tasks if not self._builds.has_command}
        known = (kept.find(digest, task.candidate) for task, digest in digests.items())
        self._before = {result.candidate: result for result in known if result}
        if not (due := [task for task in tasks if task.candidate not in self._before]):
            return
        # A session of its own stores no failing case: it would point into a folder that is about to go.
        with JudgePool(options) as session:
            session.on_status = status
            status(f"judging the base: {len(self._before)} of {len(tasks)}")
            for task, result in session.judge(due):
                if task in digests:
                    kept.keep(digests[task], result)
                self._before[task.candidate] = self._builds.excuse(result)
                status(f"judging the base: {len(self._before)} of {len(tasks)}")

    def _head_task(self, pair: Pair) -> Task:
        task = replace(pair.head, python_path=self._builds.head.python_path, edited_kernels=self._edits.kernels)
        if pair.base and self._is_fair_rival(self._before[pair.base.candidate], task):
            return replace(task, rival=pair.base.candidate, rival_python_path=self._builds.base.python_path)
        return task

    @staticmethod
    def _is_fair_rival(base: Result, head: Task) -> bool:
        return is_accepted(base.verdict) and base.reference_hash == problem_hash(head.reference)

    def _change(self, pair: Pair, max_slowdown: float, strict: bool, *, timed: bool, edited: bool) -> Change:
        head = self._after[pair.head.candidate]
        if pair.base is None:
            return decide.added(head, strict=strict)
        base, speed = self._before[pair.base.candidate], against_rival(head, max_slowdown)
        change = decide.changed(base, head, speed, strict=strict, renamed_from=pair.renamed_from, edited=edited)
        if timed and speed is None and is_accepted(head.verdict) and self._is_fair_rival(base, pair.head):
            cause = "Its speed was not gated: the two could not be timed together."
            if edited and base.timing:
                return decide.unseen(change, cause)
            return replace(change, notes=(*change.notes, cause))
        return change
