"""Findings as GitHub Actions workflow commands, which GitHub shows on the lines of a pull request."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from kprobe.model.comparison import Comparison
from kprobe.model.finding import Finding
from kprobe.model.result import Result
from kprobe.report.printable import printable, shorten
from kprobe.report.text import remarks

_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}
_DATA_ESCAPES = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_DATA = str.maketrans(_DATA_ESCAPES)
_PROPERTY = str.maketrans(_DATA_ESCAPES | {":": "%3A", ",": "%2C"})
_MESSAGE_CHARACTERS = 4096  # the runner cuts a message here


def render_annotations(findings: Iterable[Finding]) -> str:
    """One line for each finding."""
    return "".join(map(_annotation, findings))


def gate_findings(comparison: Comparison, results: Sequence[Result]) -> list[Finding]:
    """GitHub shows only ten of each severity, so nothing is an error but what fails the gate."""
    failing = comparison.failing
    noted = [change for change in comparison.changes if change.fails or change.deserves_warning]
    noted.sort(key=lambda change: not change.turned_fragile)
    own = [
        Finding("gate", "error" if change.fails else "warning", change.candidate, 1, 1, change.explanation)
        for change in noted
    ]
    faults = [finding for result in results if result.candidate in failing for finding in result.findings]
    excused = (finding for result in results if result.candidate not in failing for finding in result.findings)
    return [
        *(each for each in own if each.severity == "warning"),  # ahead of the candidates' many warnings
        *faults,
        *(each for each in own if each.severity == "error"),
        *(replace(each, severity="warning") if each.severity == "error" else each for each in excused),
    ]


def repository_path(path: str) -> str:
    """The path from the repository's root, which is how GitHub matches a file; as it is outside a workflow."""
    if workspace := os.environ.get("GITHUB_WORKSPACE"):
        located = Path(path).parent.resolve() / Path(path).name
        if located.is_relative_to(root := Path(workspace).resolve()):
            return located.relative_to(root).as_posix()
    return Path(path).as_posix()


def _annotation(finding: Finding) -> str:
    properties = {"title": f"kprobe {finding.rule}", "file": repository_path(finding.path)}
    properties |= {"line": str(finding.line), "col": str(finding.column)}
    if finding.end_column is not None:
        properties["endColumn"] = str(finding.end_column)
    listed = ",".join(f"{name}={printable(value).translate(_PROPERTY)}" for name, value in properties.items())
    message = shorten(printable("\n".join([finding.message, *remarks(finding)])), _MESSAGE_CHARACTERS)
    return f"::{_COMMANDS[finding.severity]} {listed}::{message.translate(_DATA)}\n"
