"""The grid is rounded up, and the kernel never checks its index.

The threads of the last block then touch memory past the end.

```diff kernel.cu
 __global__ void twice(float* y, int n) {
     int i = blockIdx.x * blockDim.x + threadIdx.x;
-    y[i] *= 2;
+    if (i < n) y[i] *= 2;
 }
 void run(float* y, int n) { twice<<<(n + 255) / 256, 256>>>(y, n); }
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program, name_span
from kprobe.lint.rule import Violation, rule
from kprobe.source.cuda import facts
from kprobe.source.cuda.tree import Expr
from kprobe.source.python.trace import PyCall
from kprobe.source.python.values import Jit


@rule("warning")
def check(program: Program) -> Iterator[Violation]:
    for extension in program.extensions:
        for _, call, kernel in extension.launches:
            if not call.launch or any(facts.mentions(condition, "threadIdx") for condition in kernel.conditions):
                continue
            if _is_rounded_up(call.launch[0]) and not any(other.name in ("min", "max") for other in kernel.calls):
                for store in facts.output_stores(kernel)[:1]:
                    if facts.mentions(store.target, "threadIdx") and facts.mentions(store.target, "blockIdx"):
                        yield Violation(
                            kernel.unit.span(store.target),
                            "the grid is rounded up, but nothing bounds this index",
                            "return early when it is past the end",
                        )
    if len(program.trace.kernels) == 1 and program.trace.calls("triton.cdiv"):
        yield from _unmasked(program)


def _unmasked(program: Program) -> Iterator[Violation]:
    for launch in program.trace.launches:
        accesses = (*launch.run.writes, *launch.run.loads) if launch.run and launch.run.writes else ()
        if isinstance(launch.target, Jit) and accesses and not any(map(_is_masked, accesses)):
            kernel = launch.target.function
            message = f"the grid is rounded up, but `{kernel.name}` masks no access"
            yield Violation(name_span(kernel.scope.file, kernel.node), message, "pass `mask=`")


def _is_rounded_up(grid: Expr) -> bool:
    return any(
        p.text == "/" and p.kind == "binary" and p.operands[0].text in ("+", "-") for p in facts.influences(grid)
    )


def _is_masked(access: PyCall) -> bool:
    return bool({"mask", "boundary_check"} & {*access.keywords}) or len(access.arguments) > 1 + (
        "load" not in getattr(access.callee, "name", "")
    )
