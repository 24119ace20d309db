"""A float32 input is rounded to half precision.

A judge that follows the reference's own error will find the result wrong.

```diff candidate.py
 class ModelNew(nn.Module):
     def forward(self, x):
-        return x.half().relu().float()
+        return x.double().relu().float()
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.python.tensors import dtype_of

_HALVES = {"float16", "bfloat16"}


@rule("warning")
def check(program: Program) -> Iterator[Violation]:
    for name, call in program.trace.library_calls:
        if name in (".half", ".bfloat16", ".to") and call.site.context.phase == "forward":
            is_half = name != ".to" or _HALVES & {
                dtype_of(value) for value in (*call.arguments, *call.keywords.values())
            }
            if (
                is_half
                and getattr(call.callee.receiver, "dtype", None) == "float32"
                and _reference_keeps_float32(program)
            ):
                yield Violation(call.site.span, "this rounds float32 values to half precision")
                return


def _reference_keeps_float32(program: Program) -> bool:
    trace = program.reference_trace
    return not trace.changes_dtypes and not trace.calls(".half", ".bfloat16")
