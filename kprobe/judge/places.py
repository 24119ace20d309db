"""Turn positions in compiled text into positions in the user's files."""

import os
from contextlib import suppress
from itertools import takewhile
from operator import eq
from pathlib import Path

from kprobe.judge.attempts import Seen
from kprobe.judge.worker_client import Builds
from kprobe.model.evidence import Evidence
from kprobe.model.extension import Line, Place, Source
from kprobe.model.finding import Finding, Severity
from kprobe.model.options import Task
from kprobe.project.resolved import ResolvedTask
from kprobe.source.kernels import native_kernels, python_kernels
from kprobe.source.locate import entry_point, locate
from kprobe.source.text import UnreadableError, read_text
from kprobe.timing.kernel_names import plain_name

Position = tuple[str, int, int]

_KERNELS_NAMED = 6


class Places:
    def __init__(self, task: Task, resolved: ResolvedTask) -> None:
        self._task, self._submission, self._names = task, resolved.candidate, resolved.problem.entry_points
        self._modules = {task.candidate: resolved.candidate.text}
        self._shown_modules = {str(resolved.candidate.path): task.candidate}
        for file in (each for each in resolved.candidate.companions if each.suffix == ".py"):
            with suppress(UnreadableError):
                self._modules[self._shown(str(file))] = read_text(file)
                self._shown_modules[os.path.realpath(file)] = self._shown(str(file))
        self.builds: list[Builds] = []
        self.seen: list[Seen] = []
        """By each workload's runner."""

    def finding(self, evidence: Evidence, severity: Severity) -> Finding:
        place = evidence.place or (None if evidence.line else self._definition_of(evidence.kernel))
        position, notes = self._find(place, evidence.line), evidence.notes
        if position is None and evidence.line and evidence.line.path not in self._shown_modules:
            notes = (*notes, f"at {evidence.line.path}:{evidence.line.number}")
        if position is None and (suspects := self._in_a_library(evidence.launched)):
            *others, (_, position) = suspects
            notes = (*notes, *(f"the call also launches `{name}`, at {at[0]}:{at[1]}" for name, at in others))
        path, line, column = position or self._entry()
        if evidence.other_place and (other := self._find(evidence.other_place, None) or self._entry())[:2] != (
            path,
            line,
        ):
            notes = (*notes, f"the other access is at {other[0]}:{other[1]}")
        rule = evidence.rule
        return Finding(rule.code, severity, path, line, column, evidence.message, None, rule.help, notes)

    def module_at(self, path: str) -> str | None:
        """How the result names the Python file that a worker knows by this path."""
        return self._shown_modules.get(path)

    def _definition_of(self, kernel: str | None) -> Place | None:
        found = (
            (source, each) for source in (self.sources() if kernel else ()) for each in native_kernels(source.text)
        )
        return next((Place(source.unit, each.line) for source, each in found if each.name == kernel), None)

    def _in_a_library(self, kernels: tuple[str, ...]) -> list[tuple[str, Position]]:
        """Those that lie outside the candidate's folder, whose own `forward` is then only a wrapper."""
        found, folder = [], Path(self._task.candidate).absolute().parent
        names = sorted(map(plain_name, kernels), key=self._task.edited_kernels.__contains__)
        for name in names[-_KERNELS_NAMED:]:
            position = self._find(self._definition_of(name), self._python_definition(name))
            if position and not Path(os.path.abspath(position[0])).is_relative_to(folder):  # noqa: PTH100
                found.append((name, position))
        return found

    def _python_definition(self, name: str) -> Line | None:
        """At its `def`, and not at its first decorator."""
        line = next((each.definitions[name] for each in self.seen if name in each.definitions), None)
        text = self._modules.get(self.module_at(line.path) or "", "") if line else ""
        numbers = (each.line for each in python_kernels(text).kernels if each.name == name)
        return line and line._replace(number=next((each for each in numbers if each >= line.number), line.number))

    def _find(self, place: Place | None, line: Line | None) -> Position | None:
        if found := place and self.in_compiled_text(place):
            return self._past_indentation(*found)
        if line and (path := self.module_at(line.path)) and 1 <= line.number <= self._modules[path].count("\n") + 1:
            return self._past_indentation(path, line.number, 1)
        return None

    def _entry(self) -> Position:
        return self._task.candidate, *entry_point(self._submission.text, self._names.candidates)

    def files(self) -> dict[str, str]:
        return self._modules | {path: source.text for source in self.sources() if (path := self._own_file(source))}

    def _past_indentation(self, path: str, line: int, column: int) -> Position:
        text = "".join(self.files()[path].split("\n")[line - 1 : line])
        return path, line, max(column, len(text) - len(text.lstrip()) + 1)

    def in_compiled_text(self, place: Place) -> Position | None:
        source = next((source for source in self.sources() if source.unit == place.unit), None)
        if source is None:
            return None
        if path := self._own_file(source):
            return path, place.line, place.column
        for path, text in self._modules.items():
            if found := locate(path, text, self._names, source.text, place.line, place.column):
                return path, *found
        return None

    def _own_file(self, source: Source) -> str | None:
        """None for a string, or for a file that the candidate wrote as it ran."""
        # The worker may have reached it through a link in its scratch folder, so only the path's end is the same.
        ending = Path(source.path or "").parts[::-1]
        shared = {file: sum(takewhile(bool, map(eq, ending, file.parts[::-1]))) for file in self._submission.companions}
        return self._shown(str(max(shared, key=shared.__getitem__))) if any(shared.values()) else None

    def sources(self) -> list[Source]:
        return [source for builds in self.builds for request, _ in builds for source in request.sources]

    def _shown(self, path: str) -> str:
        """Spelled from the same starting point as the candidate's own path."""
        relative = os.path.relpath(path, self._submission.path.parent)
        return os.path.normpath(Path(self._task.candidate).parent / relative)
