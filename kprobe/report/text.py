"""Findings as a compiler prints them: the place, the source line, what happened, and what to do."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache, partial

from kprobe.model.finding import Finding
from kprobe.report.printable import display_width, one_line, shorten, source_lines

_SEVERITY_STYLES = {"error": "1;31", "warning": "1;33", "note": "1;36"}
_FRAME_STYLE = "1;34"
_BOLD = "1"
_EXCERPT_CHARACTERS = 140
_CONTEXT_BEFORE = 40
_MESSAGE_CHARACTERS = 4000
_WORD = re.compile(r"\w+")


def render_findings(findings: Iterable[Finding], sources: Mapping[str, str], *, color: bool) -> str:
    """Each finding followed by an empty line. `sources` holds the files' texts by path; any may be missing."""
    lines_of = lru_cache(maxsize=4)(lambda path: source_lines(sources[path]) if path in sources else [])
    return "".join("\n".join(_lines(finding, lines_of(finding.path), color)) + "\n\n" for finding in findings)


def paint(text: str, style: str, color: bool) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if color else text


def marked_span(finding: Finding, line: str) -> tuple[int, int]:
    """The slice of its source line that a finding is about."""
    start = min(max(finding.column - 1, 0), len(line))
    if finding.end_column is not None and finding.end_column > finding.column:
        return start, min(finding.end_column - 1, len(line))
    if line.strip() and not line[:start].strip():  # debug information often has no column
        return len(line) - len(line.lstrip()), len(line.rstrip())
    word = _WORD.match(line, start)
    return start, word.end() if word else min(start + 1, len(line))


def _lines(finding: Finding, source: list[str], color: bool) -> Iterator[str]:
    tint = partial(paint, color=color)
    style = _SEVERITY_STYLES[finding.severity]
    margin = " " * len(str(finding.line))
    bar = tint(f"{margin} |", _FRAME_STYLE)
    headline, *more = _paragraph(finding.message)
    yield tint(f"{finding.severity}[{one_line(finding.rule)}]", style) + tint(f": {headline}", _BOLD)
    # Every further line starts with our own mark, so that none can pose as a finding or as a command to a CI runner.
    yield from (f"{bar} {line}" for line in more)
    yield f"{margin}{tint('-->', _FRAME_STYLE)} {one_line(finding.path)}:{finding.line}:{finding.column}"
    if 1 <= finding.line <= len(source):
        before, marked, after = excerpt(finding, source[finding.line - 1])
        yield bar
        yield f"{tint(f'{finding.line} |', _FRAME_STYLE)} {before}{marked}{after}".rstrip()
        yield f"{bar} {' ' * display_width(before)}{tint('^' * max(display_width(marked), 1), style)}"
    for remark in remarks(finding):
        first, *more = _paragraph(remark)
        yield f"{margin} {tint('=', _FRAME_STYLE)} {first}"
        yield from (f"{bar} {line}" for line in more)


def remarks(finding: Finding) -> list[str]:
    """What follows a finding's message: its notes, then its help."""
    return [*finding.notes, *([f"help: {finding.help}"] if finding.help else [])]


def _paragraph(text: str) -> list[str]:
    return [one_line(line) for line in source_lines(shorten(text.rstrip(), _MESSAGE_CHARACTERS))]


def excerpt(finding: Finding, line: str) -> tuple[str, str, str]:
    """What stands before, in and after the marked span; of a long line, only a window around it."""
    start, end = marked_span(finding, line)
    first = 0 if end <= _EXCERPT_CHARACTERS else max(start - _CONTEXT_BEFORE, 0)
    last = first + _EXCERPT_CHARACTERS
    end = min(end, last)
    before, marked, after = line[first:start], line[start:end], line[end:last]
    if "##[" in line:  # escaped only when it is whole within one piece
        before, marked, after = (piece.replace("#", "\\x23") for piece in (before, marked, after))
    return "…" * (first > 0) + one_line(before), one_line(marked), one_line(after) + "…" * (last < len(line))
