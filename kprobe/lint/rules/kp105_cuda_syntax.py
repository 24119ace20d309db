r"""C++ or CUDA text that no compiler accepts.

These are the faults that can be told for sure: a bracket that is never closed, a Python comment or a Markdown fence
in C++, a last declaration without its `;`, and a string broken by a `\n` that Python, not C++, turned into a new line.
Other text that the checker cannot parse is a warning, as a library's macro may make it valid.

```diff candidate.py
-CUDA = '__global__ void hello() { printf("hello\n"); }'
+CUDA = r'__global__ void hello() { printf("hello\n"); }'
 ext = load_inline("ext", CPP, CUDA)
```
"""

import re
from collections.abc import Iterator
from itertools import chain

from kprobe.lint.program import Program
from kprobe.lint.rule import Edit, Violation, rule
from kprobe.source.cuda.macros import STRING
from kprobe.source.cuda.tree import Unit
from kprobe.source.file import Span

_MARK = re.compile(STRING + r"|[(){}\[\]`]")
_SLICE = re.compile(STRING + r"|(\[\s*:\s*[],])")
_CLOSING = {"(": ")", "{": "}", "[": "]"}


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    for unit in program.units:
        if unit.preprocessed.faults:
            span, message = unit.preprocessed.faults[0]
            in_python = "string" in message and span is not None and span.file.path.endswith(".py")
            yield Violation(
                span, message, "write the source as a raw string, with `r` before its quotes" if in_python else None
            )
        elif unit.has_syntax_errors and not unit.preprocessed.doubtful:
            yield next(chain(_brackets(unit), _last_semicolon(unit), _unparsed(unit)))


def _brackets(unit: Unit) -> Iterator[Violation]:
    opened: list[re.Match[str]] = []
    for mark in _MARK.finditer(unit.source.text):
        if mark[0] == "`":
            yield Violation(unit.source.span(*mark.span()), "a backquote is not C++", "remove the Markdown")
        elif mark[0] in _CLOSING:
            opened.append(mark)
        elif len(mark[0]) == 1 and not (opened and _CLOSING[opened.pop()[0]] == mark[0]):
            yield Violation(unit.source.span(*mark.span()), f"this `{mark[0]}` does not match the last opening bracket")
    if opened:
        yield Violation(unit.source.span(*opened[-1].span()), f"this `{opened[-1][0]}` is never closed")


def _unparsed(unit: Unit) -> Iterator[Violation]:
    if piece := next((found for found in _SLICE.finditer(unit.source.text) if found[1]), None):
        yield Violation(unit.source.span(*piece.span()), "C++ has no slices", "use `slice`, `select` or `narrow`")
    at = min(unit.unparsed_at or 0, len(unit.source.text) - 1)
    message = "this does not read as C++, so the code around it is not checked"
    yield Violation(unit.source.span(at, at + 1), message, is_sure=False)


def _last_semicolon(unit: Unit) -> Iterator[Violation]:
    """A macro may end in a bracket, but not one whose arguments are declarations."""
    text = unit.source.text.rstrip()
    last = text[max(text.rfind(";"), text.rfind("}")) + 1 :]
    if re.fullmatch(r"\s*(?:(?:torch|at|std)::[\w:<>, ]+|void)\s+\w+\s*\([^()]*\)", last):
        span = unit.source.span(len(text) - 1, len(text))
        fix = (Edit(Span(span.file, span.end, span.end), ";"),) if span and span.text == ")" else ()
        yield Violation(span, "this declaration lacks its `;`", fix=fix)
