"""Kernels run, but nothing that they write reaches the result.

```diff candidate.py
 ext = load_inline("ext", CPP, CUDA, functions=["run"])
 class ModelNew(nn.Module):
     def forward(self, x):
         y = ext.run(x)
-        return torch.relu(x)
+        return y
```
"""

from collections.abc import Iterator

from kprobe.lint.kernels import reached_kernels
from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.python.ancestry import marks
from kprobe.source.python.values import Mark


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    trace = program.trace
    if not program.was_followed or not trace.forward_launches or trace.passes[0].result is None:
        return
    if marks([trace.conditions, [call.result for call in trace.passes]], Mark.KERNEL):
        return
    if any(kernel.work != "nothing" for kernel in reached_kernels(program)):
        yield Violation(
            trace.forward_launches[0].call.site.span, "nothing that this kernel writes reaches the result of `forward`"
        )
