"""The result does not depend on the inputs, though the reference's does.

It is a constant, or was computed in advance from a known seed. A result that depends on no weight, where the
reference's does, is a warning: it is right only while the weights have their first values.

```diff candidate.py
 ext = load_inline("ext", CPP, CUDA, functions=["run"])
 class ModelNew(nn.Module):
     def forward(self, x):
-        return ext.run(torch.zeros_like(x))
+        return ext.run(x)
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.python.ancestry import marks
from kprobe.source.python.values import Mark


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    trace = program.trace
    if not program.was_followed or not trace.forward_launches or trace.passes[0].result is None:
        return
    wanted = Mark.FIRST_INPUT | (Mark.WEIGHT if trace.weights else 0)
    used = marks([trace.conditions, trace.passes[0].result], wanted | Mark.KERNEL)
    if wanted & ~used and used & Mark.KERNEL and (reference := program.reference_trace).passes:
        lacking = marks(reference.passes[0].result, wanted & ~used)
        if lacking & Mark.FIRST_INPUT:
            yield Violation(program.forward_span, "the result of `forward` does not depend on the values of its inputs")
        elif lacking:
            yield Violation(trace.weights[0][0].span, "no weight reaches the result of `forward`", None, False)
