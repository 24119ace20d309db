"""One located remark about a candidate. Static and dynamic findings are the same type."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

Severity = Literal["error", "warning", "note"]


class Finding(Struct, frozen=True, omit_defaults=True):
    """Lines and columns start at 1, count characters, and point into the user's own file."""

    rule: str
    severity: Severity
    path: str
    line: int
    column: int
    message: str
    end_column: int | None = None
    help: str | None = None
    notes: tuple[str, ...] = ()


def moved(finding: Finding, path: str, position: Callable[[int, int], tuple[int, int]]) -> Finding:
    """The finding in the text that its file was taken from. `position` gives that text's line and column."""
    line, column = position(finding.line, finding.column)
    last = position(finding.line, finding.end_column - 1) if finding.end_column else None
    end = last[1] + 1 if last and last[0] == line and last[1] >= column else None
    return replace(finding, path=path, line=line, column=column, end_column=end)
