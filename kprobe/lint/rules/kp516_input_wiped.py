"""`forward` overwrites an input with a constant.

Where a judge runs the reference afterwards on the same tensors, both then agree.

```diff candidate.py
 class ModelNew(nn.Module):
     def forward(self, x):
-        return x.zero_()
+        return x.clone().zero_()
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.python.values import Data, Mark


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    zeroings = [call for call in program.trace.calls(".mul_") if call.arguments == [0]]
    for call in (*program.trace.calls(".zero_", ".fill_"), *zeroings):
        tensor = call.callee.receiver
        if (
            isinstance(tensor, Data)
            and tensor.label
            and any(alias.mark & Mark.FIRST_INPUT for alias in tensor.aliases())
        ):
            yield Violation(
                call.site.span, f"this wipes the input `{tensor.label}`", None, call.site.context.is_certain
            )
