"""A text that remembers where in the user's file each of its characters came from."""

import re
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Literal

# One character of a JSON or Python string, or none where a backslash joins two lines.
_ESCAPE = re.compile(
    r"""\\(?:u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|u\w{4}|U\w{8}|x\w\w|N\{.*?\}|[0-7]{1,3}|[\n\\'"/abfnrtv])"""
)


@dataclass(frozen=True)
class Excerpt:
    text: str
    parent: "Excerpt | None" = None
    start: int = 0
    """Its offset in the parent; without one, the number of lines before it in the file."""
    relation: Literal["slice", "unescaped", "realigned"] = "slice"

    def slice(self, start: int, end: int) -> "Excerpt":
        return Excerpt(self.text[start:end], self, start)

    def unescaped(self, start: int, value: str) -> "Excerpt":
        """The value of the string literal whose content begins at `start`."""
        return Excerpt(value, self, start, "unescaped")

    def realigned(self, lines: list[str]) -> "Excerpt":
        """The same lines, changed only at their starts."""
        return Excerpt("\n".join(lines), self, relation="realigned")

    def position(self, line: int = 1, column: int = 1) -> tuple[int, int]:
        """The file's line and column for this text's. All start at 1."""
        start, length = _line_span(self.text, line - 1)
        return self.locate(start + max(0, min(column - 1, length)))

    @cached_property
    def _line_starts(self) -> Sequence[int]:
        """Kept, since every item of a JSON list is located in the same text."""
        return array("q", chain([0], (found.end() for found in re.finditer("\n", self.text))))

    def locate(self, offset: int) -> tuple[int, int]:
        line = max(bisect_right(self._line_starts, offset) - 1, 0)
        line_start = self._line_starts[line]
        if self.parent is None:
            return self.start + line + 1, offset - line_start + 1
        if self.relation == "realigned":
            from_end = _line_span(self.text, line)[1] - (offset - line_start)
            start, length = _line_span(self.parent.text, line)
            return self.parent.locate(start + max(0, length - from_end))
        offset += self.start
        if self.relation == "unescaped":
            for escape in _ESCAPE.finditer(self.parent.text, self.start):
                if escape.start() >= offset:
                    break
                offset += len(escape[0]) - (escape[0] != "\\\n")
        return self.parent.locate(offset)


def _line_span(text: str, index: int) -> tuple[int, int]:
    lines = text.split("\n")
    index = max(0, min(index, len(lines) - 1))
    return sum(map(len, lines[:index])) + index, len(lines[index])
