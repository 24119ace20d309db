"""The result of a function that returns nothing is used.

```diff kernel.cu
 __device__ void warp_max(float* value) { *value = fmaxf(*value, __shfl_xor_sync(~0u, *value, 1)); }
 __global__ void largest(float* y) {
     float value = y[threadIdx.x];
-    value = warp_max(&value);
+    warp_max(&value);
     y[threadIdx.x] = value;
 }
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.cuda.tree import CudaFunction, Expr


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    for extension in program.extensions:
        for caller, call, callee in extension.calls:
            if call.is_used and callee.result == "void" and _is_a_value(caller, call.expression):
                span = caller.unit.span(call.expression.operands[0])
                yield Violation(
                    span, f"`{callee.name}` returns nothing, but its result is used", "call it as a statement"
                )


def _is_a_value(function: CudaFunction, call: Expr) -> bool:
    """Not so as the argument of a macro, or beside a comma."""
    values = [store.value for store in function.stores] + [returned.value for returned in function.returns]
    values += [value for variable in function.variables for value in variable.values]
    pending = [value for value in values if value]
    for value in pending:
        if value is call:
            return True
        pending += value.operands if value.kind in ("binary", "unary") else ()
    return False
