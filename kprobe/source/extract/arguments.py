"""Code that was sent to a tool, in the ways that transcripts print a call."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from kprobe.source.extract.excerpt import Excerpt
from kprobe.source.extract.pieces import is_kernel

_KEY = re.compile(
    r"""(?P<quote>["'])(?P<name>\w{1,40})(?P=quote)\s*:\s*(?=["'])|[(,]\s*(?P<keyword>\w{1,40})\s*=\s*(?=r?["'])"""
)
_STRING = re.compile(r"""(r?)(\"\"\"|'''|"|')(?:(?!\2)[^\\]|\\.)*(\2)?""", re.S)
_TAG = re.compile(
    r"""<(?:[\w:]*parameter(?: name)?=["']?(?P<parameter>\w+)["']?|(?P<element>\w+))>"""
    r"""(?:(?P<key>\w+)</arg_key>\s*<arg_value>)?(?:\s*<!\[CDATA\[)?\n?"""
)
_TAG_END = re.compile(r"(?:\]\]>\s*)?</(?:[\w:]*parameter|arg_value|\w*(?:code|src|source|kernel|solution))>")
_CODE_NAME = re.compile(r"\w*(code|src|source|kernel|solution|cuda)|content|file_text|parameter")


class Argument(NamedTuple):
    name: str
    code: Excerpt
    start: int
    complete: bool = True


def is_for_code(name: str) -> bool:
    return bool(_CODE_NAME.fullmatch(name)) and not name.startswith(("ref", "original"))


def holds_model(value: str) -> bool:
    """In an argument, prose around the code would be judged as code, so a kernel's signs count only without it."""
    return "ModelNew" in value or (is_kernel(value) and "```" not in value)


def arguments(source: Excerpt) -> list[Argument]:
    return sorted([*_literals(source), *_elements(source)], key=lambda argument: argument.start)


def _literals(source: Excerpt) -> Iterator[Argument]:
    position = 0
    while key := _KEY.search(source.text, position):
        position = key.end()
        name = key["name"] or key["keyword"]
        if (is_for_code(name) or name == "arguments") and (literal := _STRING.match(source.text, position)):
            value = _value(literal[0] if literal[3] else re.sub(r"\\u\w{0,3}$", "", literal[0]) + literal[2])
            if value is None:
                continue
            position = literal.end()
            start = literal.end(2)
            code = source.slice(start, start + len(value)) if literal[1] else source.unescaped(start, value)
            if name == "arguments":  # JSON inside a JSON string
                yield from (inner._replace(start=start) for inner in _literals(code))
            # A candidate has keyword arguments and dictionaries of its own.
            elif key["name"] == "kernel_code" or holds_model(value):
                yield Argument(name, code, start, bool(literal[3]))


def _value(literal: str) -> str | None:
    try:
        return str(json.loads(literal, strict=False))
    except ValueError:
        pass
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return str(ast.literal_eval(literal))
    except (SyntaxError, ValueError):
        return None


def _elements(source: Excerpt) -> Iterator[Argument]:
    position = 0
    while tag := _TAG.search(source.text, position):
        position = tag.end()
        name = tag["key"] or tag["parameter"] or tag["element"]
        if is_for_code(name):
            end = _TAG_END.search(source.text, position)
            if end is None:
                return
            code = source.slice(position, end.start())
            # A tag around a whole answer holds Markdown, and is no argument.
            if name == "kernel_code" or (holds_model(code.text) and "```" not in code.text):
                yield Argument(name, code, position)
                position = end.end()
