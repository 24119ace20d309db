"""A block has more than 1,024 threads.

The launch fails, and unless it is checked the output silently keeps its old content.

```diff kernel.cu
 __global__ void fill(float* y) { y[threadIdx.x] = 1; }
 void run(float* y) {
-    dim3 block(16, 16, 16);
+    dim3 block(16, 16, 4);
     fill<<<1, block>>>(y);
 }
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.lint.threads import WARP, block_size
from kprobe.source.python.values import Jit

_MAX_THREADS = 1024


@rule("warning")
def check(program: Program) -> Iterator[Violation]:
    for extension in program.extensions:
        for caller, call, _ in extension.launches:
            if call.launch and (size := block_size(call) or 0) > _MAX_THREADS:
                yield Violation(
                    caller.unit.span(call.launch[1]), f"this block has {size:,} threads, and the limit is 1,024"
                )
    for launch in program.trace.launches:
        warps = launch.call.keywords.get("num_warps")
        if isinstance(launch.target, Jit) and type(warps) is int and warps * WARP > _MAX_THREADS:
            yield Violation(
                launch.call.span_of("num_warps"), f"{warps} warps are {warps * WARP:,} threads, and the limit is 1,024"
            )
