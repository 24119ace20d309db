"""The declarations at namespace scope of a CUDA source, found without preprocessing it.

A misreading is safe: it yields a half that does not compile, and the stock build takes over.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kprobe.build.job import Unusual
from kprobe.emulator.text import CppText

_SCOPE = re.compile(r'(?:inline\s+)?namespace\b[\w:\s]*\{|extern\s*"\s*"\s*\{|[};]')
# Such a line expands to whole declarations, so it needs no semicolon.
_MACRO_ON_ITS_OWN = re.compile(r"[A-Z][A-Z\d_]+\([^()\n]*\)(?=[ \t]*\n\s*[#\w}])")
_VISIBLE = re.compile(r"\S")
_TEMPLATE = re.compile(r"\s*template\s*<")
_TYPE_DEFINITION = re.compile(r"\s*(?:typedef|using)\b|\s*(?:struct|class|union|enum)\b[^(]*$")
_ATTRIBUTE = re.compile(
    r"\b(?:__launch_bounds__|__align__|alignas|__attribute__|__cluster_dims__|__maxnreg__|decltype)\s*$"
)
_OPERATOR = re.compile(r"\boperator\b[^(]*$")


class Declaration(NamedTuple):
    start: int
    end: int
    parameters: int | None
    """Where a function's parameter list opens."""
    body: int | None
    """Where a function's body opens."""


def directives(text: CppText) -> Iterator[tuple[int, int]]:
    end = 0
    for found in text.find(r"^[ \t]*#"):
        if found.start() >= end:
            end = text.directive_end(found.end() - 1) or found.end()
            yield found.start(), end


def declarations(text: CppText) -> Iterator[Declaration]:
    offset = 0
    while visible := _VISIBLE.search(text.code, offset):
        if visible[0] == "#":
            offset = text.directive_end(visible.start()) or visible.end()
        elif scope := _SCOPE.match(text.code, visible.start()):
            offset = scope.end()
        elif macro := _MACRO_ON_ITS_OWN.match(text.code, visible.start()):
            yield Declaration(macro.start(), offset := macro.end(), None, None)
        else:
            yield (declaration := declaration_at(text, visible.start()))
            offset = declaration.end


def declaration_at(text: CppText, start: int) -> Declaration:
    code = text.code
    head = offset = _after_templates(text, start)
    parameters = None
    may_be_function = True
    while offset < len(code):
        character = code[offset]
        if character == ";":
            return Declaration(start, offset + 1, parameters, None)
        if character == "{":
            last = _found(text.closing_brace(offset))
            if parameters is not None and not re.compile(r"\s*[,{]").match(code, last + 1):
                return Declaration(start, last + 1, parameters, offset)
            may_be_function, offset = False, last
        elif character in "([":
            before = code[head:offset]
            is_call = character == "(" and not _ATTRIBUTE.search(before) and not _TYPE_DEFINITION.match(before)
            if is_call and may_be_function and parameters is None:
                parameters = offset
            offset = _found(text.closing(offset))
        elif character == "=" and not _OPERATOR.search(code[head:offset]):
            may_be_function = False
        elif character == "#":
            offset = text.directive_end(offset) or offset
        offset += 1
    return Declaration(start, len(code), parameters, None)


def parameter_names(text: CppText, opening: int) -> list[str]:
    """A pack's name ends with its dots."""
    parameters = text.code[opening + 1 : _found(text.closing(opening))]
    if "#" in parameters:
        raise Unusual("a kernel's parameters depend on the preprocessor")
    replaced = 1
    while replaced:
        parameters, replaced = re.subn(r"\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}|(?<!<)<(?!<)[^<>(){}]*>", " ", parameters)
    if parameters.strip() in ("", "void"):
        return []
    names = [re.search(r"(\.\.\.)?\s*(\w+)\s*$", part.partition("=")[0]) for part in parameters.split(",")]
    if not all(names):
        raise Unusual("a kernel has a parameter without a name")
    return [name[2] + (name[1] or "") for name in names if name]


def _after_templates(text: CppText, start: int) -> int:
    while opening := _TEMPLATE.match(text.code, start):
        depth = 0
        for offset in text.outside_brackets(opening.end() - 1):
            depth += {"<": 1, ">": -1}.get(text.code[offset], 0)
            if depth == 0:
                break
        start = offset + 1
    return start


def _found(offset: int | None) -> int:
    if offset is None:
        raise Unusual("a bracket is never closed")
    return offset
