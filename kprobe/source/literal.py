"""Where each character of a Python string literal's value stands in the file."""

import ast
import re
from functools import cached_property

from kprobe.source.file import File

_OPENING = re.compile(r"""#[^\n]*|([A-Za-z]{0,2})('''|\"\"\"|'|")""")
_ESCAPE = re.compile(r"""\\(?:[0-7]{1,3}|x..|u.{4}|U.{8}|N\{[^}]*\}|[\\'"abfnrtv])""")
_PLAIN_RUN = re.compile(r"""[^\\{}'"]+""")


class Literal:
    """Adjacent string tokens. An f-string's value here is its literal parts, without the fields between them."""

    def __init__(self, file: File, node: ast.expr) -> None:
        self.file = file
        self.node = node

    def offset(self, index: int) -> int:
        return self._offsets[min(index, len(self._offsets) - 1)]

    @cached_property
    def _offsets(self) -> list[int]:
        _, at, end = self.file.span(self.node)
        offsets: list[int] = []
        last = at
        while opening := _OPENING.search(self.file.text, at, end):
            at = opening.end()
            if opening[2]:
                last = _scan(self.file.text, at, end, opening[1].lower(), opening[2], offsets)
                at = last + len(opening[2])
        return [*offsets, last]


def _scan(text: str, at: int, end: int, prefix: str, quote: str, offsets: list[int]) -> int:
    """Add the offsets of one token's characters, and return that of its closing quote."""
    while at < end and not text.startswith(quote, at):
        if run := _PLAIN_RUN.match(text, at, end):
            offsets.extend(range(at, run.end()))
            at = run.end()
        elif text[at] == "\\":
            at = _scan_backslash(text, at, "r" in prefix, offsets)
        elif "f" in prefix and text[at : at + 2] in ("{{", "}}"):
            offsets.append(at)
            at += 2
        elif "f" in prefix and text[at] == "{":
            at = _field_end(text, at, end)
        else:
            offsets.append(at)
            at += 1
    return at


def _scan_backslash(text: str, at: int, raw: bool, offsets: list[int]) -> int:
    if raw:
        width = 1 if text[at + 1 : at + 2] in "{}" else 2
        offsets.extend(range(at, at + width))
        return at + width
    if text.startswith("\n", at + 1):
        return at + 2
    offsets.append(at)
    escape = _ESCAPE.match(text, at)
    return escape.end() if escape else at + 1


def _field_end(text: str, at: int, end: int) -> int:
    depth = 0
    for index in range(at, end):
        depth += (text[index] == "{") - (text[index] == "}")
        if depth == 0:
            return index + 1
    return end
