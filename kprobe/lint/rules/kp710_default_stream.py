"""A kernel is launched on the default stream, not on PyTorch's current one.

Under `torch.cuda.stream` it is then unordered with the operators around it, and a CUDA graph cannot capture it. This is
reported once for each source.

```diff kernel.cu
 __global__ void fill(float* y) { y[threadIdx.x] = 1; }
 void run(torch::Tensor y) {
-    fill<<<1, 256>>>(y.data_ptr<float>());
+    fill<<<1, 256, 0, at::cuda::getCurrentCUDAStream()>>>(y.data_ptr<float>());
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
            is_default = call.launch and (len(call.launch) < 4 or facts.constant(call.launch[3]) == 0)
            if is_default and caller.space == "host" and (program.tree or any(p.is_tensor for p in caller.parameters)):
                help = "launch it on `at::cuda::getCurrentCUDAStream()`, from <ATen/cuda/CUDAContext.h>"
                yield Violation(
                    caller.unit.span(call.expression.operands[0]), f"`{kernel.name}` runs on the default stream", help
                )
                break
