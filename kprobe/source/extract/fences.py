"""Markdown's code blocks, as leniently as models write them and web pages mangle them."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from kprobe.source.extract.excerpt import Excerpt

_FENCE = re.compile(r"(?<![`~])(?P<marks>`{3,}|~{3,})(?![`~])[ \t]*(?P<language>[\w+#-]*)(?P<rest>[^`\n]*)$", re.M)
_MARGIN = re.compile(r"[ \t>]*")


class CodeBlock(NamedTuple):
    code: Excerpt
    language: str
    start: int
    closed: bool


def code_blocks(source: Excerpt) -> Iterator[CodeBlock]:
    text = source.text
    opening: re.Match[str] | None = None

    def block(opening: re.Match[str], end: int, closed: bool) -> CodeBlock:
        code = _without_margin(source.slice(opening.end() + 1, end))
        return CodeBlock(code, opening["language"].lower(), opening.start(), closed)

    for fence in _FENCE.finditer(text):
        line_start = text.rfind("\n", 0, fence.start()) + 1
        starts_line = bool(_MARGIN.fullmatch(text, line_start, fence.start()))
        is_bare = not fence["language"] and not fence["rest"].strip()
        if opening and not fence["marks"].startswith(opening["marks"]):
            continue
        if opening and (is_bare or (starts_line and not _opens(fence, starts_line))):
            if starts_line or fence["marks"][0] == "`":  # a row of tildes also ends many a comment
                yield block(opening, line_start if starts_line else fence.start(), True)
                opening = None
        elif _opens(fence, starts_line) and (starts_line or not opening):
            if opening:
                yield block(opening, line_start, False)
            opening = fence
    if opening:
        yield block(opening, len(text), False)


def _opens(fence: re.Match[str], starts_line: bool) -> bool:
    """A role's name or a sentence may run into a fence that names its language."""
    rest = fence["rest"].strip()
    if starts_line:
        return not rest or fence["language"].lower() in ("python", "py", "cuda", "cpp") or rest.startswith("{")
    return bool(fence["language"]) and not rest and fence["marks"][0] == "`"


def _without_margin(code: Excerpt) -> Excerpt:
    """The indentation of a list, the marks of a quotation, or what a template put before the first line alone."""
    lines = code.text.split("\n")
    margins = [margin[0] for line in lines if (margin := _MARGIN.match(line)) and margin.end() < len(line)]
    width = len(os.path.commonprefix(margins))  # noqa: RUF071 (these are not paths)
    lines = [line[width:] for line in lines]
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    lines[first] = lines[first].lstrip(" \t")
    return code.realigned(lines)
