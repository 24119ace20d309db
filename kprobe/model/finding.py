"""One located remark about a candidate. Static and dynamic findings are the same type."""

from typing import Literal

from msgspec import Struct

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
