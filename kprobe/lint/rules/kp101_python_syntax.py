"""The file is not valid Python.

Generated files often keep a Markdown fence or a sentence of the reply, or stop in the middle. The syntax is that of
the Python that runs kprobe. `--fix` removes stray fences when that makes the file valid.

````diff candidate.py
 class ModelNew(nn.Module):
     def forward(self, x):
         return x.relu()
-```
+# ```
````
"""

import ast
import re
from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Edit, Violation, rule
from kprobe.source.file import File, Span
from kprobe.source.syntax import parse_python

_FENCE = re.compile(r"(?m)^[ \t]*(?:```|~~~)+[ \t]*\w*[ \t]*(?:\n|\Z)")
_SENTENCE = re.compile(r"[ \t*#>\d.-]*[A-Z][\w']*,? (?:[\w`'*]+[,:]? ){2}")
_CUT_OFF = ("never closed", "unterminated triple", "unexpected EOF")


@rule("error", proves="broken")
def check(program: Program) -> Iterator[Violation]:
    error, file = program.syntax_error, program.file
    if error is None:
        return
    number = min(max(error.lineno or 1, 1), len(file.line_starts))
    line, line_start = file.line(number), file.line_starts[number - 1]
    start = line_start + min(max((error.offset or 1) - 1, 0), len(line))
    if _FENCE.match(line):
        span = Span(file, line_start + len(line) - len(line.lstrip()), line_start + len(line))
        yield Violation(span, "a Markdown fence is not Python", "remove this line", fix=_without_fences(file))
    elif _SENTENCE.match(line):
        yield Violation(Span(file, line_start, line_start + len(line)), "this line is prose, not Python", "remove it")
    else:
        is_cut = any(words in error.msg for words in _CUT_OFF)
        yield Violation(
            Span(file, start, start), f"syntax error: {error.msg}", "was the file cut off?" if is_cut else None
        )


def _without_fences(file: File) -> tuple[Edit, ...]:
    """Only those that Python stumbles over: one inside a string is part of the program."""
    text = file.text
    edits: list[Edit] = []
    for _ in range(10):
        parsed = parse_python(text)
        if not isinstance(parsed, SyntaxError):
            return tuple(edits) if isinstance(parsed, ast.Module) else ()
        fence = _FENCE.match(text, file.line_starts[min(parsed.lineno or 1, len(file.line_starts)) - 1])
        if fence is None:
            break
        edits.append(Edit(Span(file, *fence.span()), ""))
        text = f"{text[: fence.start()]}{re.sub('.', ' ', fence[0])}{text[fence.end() :]}"
    return ()
