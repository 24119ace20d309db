"""The file is past a limit of the checker, so it was not checked.

The limits lie far above any real candidate: 150 levels of nesting, and 4,000,000 characters of expanded macros.
A file that takes too many steps to follow is checked as far as they go, with a warning.

```diff kernel.cu
 #define A(x) x x x x x x x x x x x x x x x x x x x x x x x x x x x x x x x x
-A(A(A(A(A(;)))))
+A(;)
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Problem, rule
from kprobe.source.file import Span


@rule("error")
def check(program: Program) -> Iterator[Problem]:
    start = Span(program.file, 0, 0)
    if program.over_limit:
        yield Problem(start, f"this file {program.over_limit}, so it was not checked")
    elif program.trace.is_truncated:
        yield Problem(
            start, "this file takes too many steps to follow, so only a part of it was checked", is_sure=False
        )
