"""The candidate has kernels, but `forward` launches none of them.

They are never built, never called, bypassed in the C++ wrapper, or stand under a condition that the reference's inputs
never meet. A model may also inherit its `forward`, or be replaced by a later class of its name. A fallback beside a
kernel that does run is fine.

```diff candidate.py
 ext = load_inline("ext", CPP, CUDA, functions=["run"])
 class ModelNew(nn.Module):
     def forward(self, x):
-        if x.dtype == torch.float16:
+        if x.dtype == torch.float32:
             return ext.run(x)
         return torch.relu(x)
```
"""

import ast
from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.reach import defines_kernels, runs_no_kernel
from kprobe.lint.rule import Violation, rule
from kprobe.source.python.values import Class


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    if not runs_no_kernel(program) or not defines_kernels(program):
        return
    trace, span = program.trace, program.forward_span
    entered = [launch for launch in trace.launches if launch.call.site.context.phase == "forward"]
    skipped = [site for site in trace.pruned if site.context.phase == "forward"]
    body = program.tree.body if program.tree else []
    if entered and entered[0].entries:
        wrapper = entered[0].entries[0]
        yield Violation(wrapper.span or span, f"`{wrapper.name}` launches no kernel: PyTorch computes its result")
    elif sum(isinstance(node, ast.ClassDef) and node.name == trace.entry for node in body) > 1:
        yield Violation(span, f"this last `{trace.entry}` replaces an earlier one, and launches no kernel")
    elif isinstance(trace.model, Class) and "forward" not in {*trace.model.attributes, *trace.instance.attributes}:
        yield Violation(span, f"`{trace.entry}` inherits a `forward` that launches no kernel")
    elif skipped:
        help = f"with the reference's inputs, the condition on line {skipped[0].span.line} always has the same value"
        yield Violation(span, "`forward` launches none of the kernels", help)
    else:
        yield Violation(span, "`forward` launches none of the kernels")
