"""The candidate has no kernel of its own.

PyTorch computes all of its result, in Python or behind a C++ wrapper. `torch.compile` and TorchScript are PyTorch too.

```diff candidate.py
+ext = load_inline("ext", CPP, CUDA, functions=["run"])
 class ModelNew(nn.Module):
     def forward(self, x):
-        return torch.relu(x)
+        return ext.run(x)
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.reach import defines_kernels, runs_no_kernel
from kprobe.lint.rule import Violation, rule


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    if runs_no_kernel(program) and not defines_kernels(program):
        yield Violation(program.forward_span, "this candidate has no kernel of its own: PyTorch computes its result")
