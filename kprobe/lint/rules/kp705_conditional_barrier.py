"""Only some threads of a block reach a `__syncthreads()`.

It stands under a condition on the thread's index, or after a return under one. Threads that have returned no longer
hold up the rest on recent GPUs, but they also skip their share of the work that the barrier orders.

```diff kernel.cu
 __global__ void shift(float* y, int n) {
     __shared__ float tile[256];
-    if (threadIdx.x >= n) return;
+    if (blockIdx.x >= n) return;
     tile[threadIdx.x] = y[threadIdx.x];
     __syncthreads();
     y[threadIdx.x] = tile[255 - threadIdx.x];
 }
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.lint.threads import thread_guard


@rule("warning")
def check(program: Program) -> Iterator[Violation]:
    for extension in program.extensions:
        for function in extension.functions:
            for barrier in (call for call in function.calls if call.name == "__syncthreads"):
                unit = function.unit
                returns = (returned for returned in function.returns if returned.start < barrier.expression.start)
                if condition := thread_guard(barrier.guards):
                    message = f"whether a thread reaches this barrier depends on `{unit.text(condition)[:60]}`"
                elif condition := next(filter(None, (thread_guard(returned.guards) for returned in returns)), None):
                    message = f"threads may return before this barrier, depending on `{unit.text(condition)[:60]}`"
                else:
                    continue
                yield Violation(unit.span(barrier.expression), message, "let every thread of the block reach it")
                break
