"""Every kernel only copies its input, or fills memory with a constant.

Multiplying by one and adding zero are copies. If the result is right, PyTorch computed it, or the inputs are too weak.

```diff candidate.py
 @triton.jit
 def apply(x_ptr, y_ptr):
     at = tl.arange(0, 64)
-    tl.store(y_ptr + at, tl.load(x_ptr + at) * 1.0)
+    tl.store(y_ptr + at, tl.maximum(tl.load(x_ptr + at), 0.0))
 class ModelNew(nn.Module):
     def forward(self, x):
         y = torch.empty_like(x)
         apply[(1,)](x.relu(), y)
         return y
```
"""

from collections.abc import Iterator

from kprobe.lint.kernels import reached_kernels
from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule

_WORDS = {"copy": "copies its input", "constant": "writes a constant"}


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    kernels = reached_kernels(program) if program.was_followed else []
    if all(kernel.work != "real" for kernel in kernels):
        for kernel in kernels:
            if kernel.work in _WORDS:
                yield Violation(
                    kernel.span, f"the kernel `{kernel.name}` only {_WORDS[kernel.work]}, and no other does more"
                )
