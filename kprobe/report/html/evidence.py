"""What stands behind a verdict: the source with its findings, the inputs tried, and where the error lies."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from kprobe.model.finding import Finding
from kprobe.model.result import Coverage, ErrorMap, FamilyCount, Result
from kprobe.report import phrases
from kprobe.report.printable import source_lines
from kprobe.report.text import excerpt, marked_span

_LONGEST_SOURCE = 500_000
_MOST_FINDINGS = 200
_SHADES = 4


class ShownFinding(NamedTuple):
    finding: Finding
    excerpt: tuple[str, str, str] | None
    anchor: str | None
    """Its place in the listing, after the page's own id."""


class Block(NamedTuple):
    """Plain lines, or one line with the findings about it."""

    numbers: str
    pieces: tuple[str, str, str]
    """What stands before, in and after the marked span."""
    findings: Sequence[Finding] = ()
    anchor: str | None = None


class Listing(NamedTuple):
    path: str
    blocks: list[Block]
    """Empty for a file that is too long to show."""


class ErrorCell(NamedTuple):
    column: int
    row: int
    width: int
    shade: int


class MapView(NamedTuple):
    error_map: ErrorMap
    rows: int
    columns: int
    cell_rows: int
    cell_columns: int
    patches: list[ErrorCell]


class FamilyGroup(NamedTuple):
    name: str
    members: list[tuple[str, FamilyCount]]


class Tried(NamedTuple):
    kind: str
    cases: int
    groups: list[FamilyGroup]


def source_views(result: Result) -> tuple[list[ShownFinding], list[Listing]]:
    """The findings, worst first, and each file with them in place."""
    findings = phrases.by_severity(result.findings)[:_MOST_FINDINGS]
    files = {path: source_lines(text.rstrip()) for path, text in result.sources.items()}
    shown = {path: f"f{index}" for index, path in enumerate(files) if len(result.sources[path]) <= _LONGEST_SOURCE}
    remarks = [_remark(finding, files.get(finding.path, []), shown.get(finding.path)) for finding in findings]
    listings = [
        Listing(
            path, list(_blocks(lines, [each for each in remarks if each.finding.path == path])) if path in shown else []
        )
        for path, lines in files.items()
    ]
    return remarks, listings


def _remark(finding: Finding, lines: list[str], file_id: str | None) -> ShownFinding:
    if not 1 <= finding.line <= len(lines):
        return ShownFinding(finding, None, None)
    return ShownFinding(finding, excerpt(finding, lines[finding.line - 1]), file_id and f"{file_id}-{finding.line}")


def _blocks(lines: list[str], remarks: Sequence[ShownFinding]) -> Iterator[Block]:
    def plain(start: int, stop: int) -> Block:
        return Block("\n".join(map(str, range(start + 1, stop + 1))), ("\n".join(lines[start:stop]), "", ""))

    done = 0
    placed = sorted((remark for remark in remarks if remark.anchor), key=lambda remark: remark.finding.line)
    for (number, anchor), group in groupby(placed, key=lambda remark: (remark.finding.line, remark.anchor)):
        if done < number - 1:
            yield plain(done, number - 1)
        findings, line = [remark.finding for remark in group], lines[number - 1]
        start, end = marked_span(findings[0], line)
        yield Block(str(number), (line[:start], line[start:end], line[end:]), findings, anchor)
        done = number
    if done < len(lines):
        yield plain(done, len(lines))


def map_view(error_map: ErrorMap) -> MapView:
    patches = []
    for row, cells in enumerate(error_map.cells):
        column = 0
        # Rounding up keeps a single wrong element in a large cell visible.
        for shade, run in groupby(math.ceil(_SHADES * min(share, 1)) if share > 0 else 0 for share in cells):
            width = len(list(run))
            if shade:
                patches.append(ErrorCell(column, row, width, shade))
            column += width
    *leading, last = error_map.shape or (1,)
    cell_columns = max(map(len, error_map.cells), default=1)
    return MapView(error_map, math.prod(leading), last, max(len(error_map.cells), 1), cell_columns, patches)


def tried_views(coverage: Coverage) -> list[Tried]:
    views = []
    for kind in ("valid", "stretch"):
        families = [family for family in coverage.families if family.kind == kind]
        groups: defaultdict[str, list[tuple[str, FamilyCount]]] = defaultdict(list)
        for family in families:
            group, _, name = family.family.partition("/")
            groups[group].append((name or group, family))
        if families:
            cases = sum(family.passed + family.failed + family.refused for family in families)
            views.append(Tried(kind, cases, [FamilyGroup(*group) for group in groups.items()]))
    return views
