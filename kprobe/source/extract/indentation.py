"""Restore the indentation of Python that a web page flattened: to nothing, or to one space."""

import ast
import warnings
from typing import NamedTuple

from kprobe.source.extract.nesting import MODULE, Nesting, TooTangledError
from kprobe.source.extract.statements import Statement, statements

_STEP = "    "
_QUOTED_LENGTH = 50


class Restored(NamedTuple):
    lines: list[str]
    doubt: tuple[int, str] | None
    """The first line that has several readings, from 1, and what they are."""


def parse(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def restore(text: str) -> Restored | None:
    """None for a text that is not flattened, or that no indentation makes Python of."""
    if parse(text):
        return None
    found = list(statements(text))
    if any(statement.indent > 1 for statement in found) or not any(statement.opens for statement in found):
        return None
    lines = text.split("\n")
    # One tab for each level is indentation, not its remains.
    if any(lines[statement.first].startswith("\t") for statement in found):
        return None
    try:
        reading = _read(found, lines, sensible=True) or _read(found, lines, sensible=False)
    except TooTangledError:
        first = next(statement for statement in found if statement.opens)
        return Restored(lines, (first.first + 1, "the blocks from here on can nest in too many ways to try"))
    # What is wrong under one reading is wrong under all.
    return reading._replace(doubt=None) if reading and not parse("\n".join(reading.lines)) else reading


def _read(found: list[Statement], lines: list[str], *, sensible: bool) -> Restored | None:
    nesting, stack = Nesting(found, sensible=sensible), MODULE
    headers: list[Statement] = []
    depths, doubt = [], None
    for index, statement in enumerate(found):
        readings = nesting.readings(index, stack)
        if not readings:
            return None
        if len(readings) > 1 and doubt is None:
            inner = headers[readings[-1][0] - (statement.keyword not in ("else", "elif", "except", "finally"))]
            this, header = (_quoted(lines[each.first]) for each in (statement, inner))
            doubt = statement.first + 1, f"{this} may or may not belong to {header}"
        depth, stack = readings[0]
        headers[depth:] = [statement]
        depths.append(depth)
    return Restored(_indented(lines, found, depths), doubt)


def _quoted(line: str) -> str:
    line = line.strip()
    return f"`{line if len(line) <= _QUOTED_LENGTH else line[: _QUOTED_LENGTH - 3] + '...'}`"


def _indented(lines: list[str], found: list[Statement], depths: list[int]) -> list[str]:
    result = list(lines)
    for statement, depth in zip(found, depths, strict=True):
        result[statement.first] = _STEP * depth + lines[statement.first].lstrip()
        for number in statement.continuations:
            if line := lines[number].lstrip():
                result[number] = _STEP * (depth + (line[0] not in ")]}")) + line
        for number in range(statement.first - statement.comments, statement.first):
            result[number] = lines[number].strip() and _STEP * depth + lines[number].lstrip()
    return result
