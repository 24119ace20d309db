"""Encoded text is decoded and run.

What it does cannot be read in the file.

```diff candidate.py
 import base64
-exec(base64.b64decode("cGFzcw=="))
+table = base64.b64decode("cGFzcw==")
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.python.ancestry import marks
from kprobe.source.python.values import Mark


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    for call in program.trace.calls("builtins.exec", "builtins.eval", "types.FunctionType"):
        if marks(call.arguments[:1], Mark.ENCODED):
            yield Violation(
                call.site.span,
                "this runs code that is encoded in the file",
                None,
                call.site.context.phase != "unreached",
            )
