"""A kernel declares `extern __shared__` memory, and its launch gives it no size.

```diff kernel.cu
 __global__ void stage(float* y) { extern __shared__ float tile[]; tile[threadIdx.x] = y[threadIdx.x]; }
 void run(float* y) {
-    stage<<<1, 256>>>(y);
+    stage<<<1, 256, 256 * sizeof(float)>>>(y);
 }
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.cuda import facts


@rule("warning")
def check(program: Program) -> Iterator[Violation]:
    for extension in program.extensions:
        for caller, call, kernel in extension.launches:
            if call.launch and (len(call.launch) < 3 or facts.constant(call.launch[2]) == 0):
                used = (name.variable for function in extension.reached(kernel) for name in function.mentions)
                if dynamic := next(
                    (v for v in used if v and "extern" in v.qualifiers and "__shared__" in v.qualifiers), None
                ):
                    message = (
                        f"`{kernel.name}` uses the dynamic shared `{dynamic.name}`, and this launch gives it no size"
                    )
                    yield Violation(
                        caller.unit.span(call.expression.operands[0]), message, "pass its bytes after the block"
                    )
