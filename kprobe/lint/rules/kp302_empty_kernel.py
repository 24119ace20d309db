"""A kernel that is launched writes nothing.

```diff kernel.cu
 __global__ void relu(const float* x, float* y) {
     float value = fmaxf(x[threadIdx.x], 0.0f);
+    y[threadIdx.x] = value;
 }
 void run(float* x, float* y) { relu<<<1, 256>>>(x, y); }
```
"""

from collections.abc import Iterator

from kprobe.lint.kernels import cuda_work, reached_kernels
from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    kernels = reached_kernels(program)
    # Beside kernels that work, an empty one may be a warm-up or a leftover.
    is_sure = all(kernel.work == "nothing" for kernel in kernels)
    for kernel in kernels:
        if kernel.work == "nothing":
            yield Violation(kernel.span, f"the kernel `{kernel.name}` writes nothing", None, is_sure)
    for extension in program.extensions if not program.trace.passes else ():
        for _, _, callee in extension.launches:
            if callee.is_defined and callee.parameters and cuda_work(extension, callee) == "nothing":
                yield Violation(callee.span, f"the kernel `{callee.name}` writes nothing")
