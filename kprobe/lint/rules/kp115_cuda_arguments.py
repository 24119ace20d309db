"""A kernel or a C++ function is called with the wrong number of arguments.

```diff kernel.cu
 __global__ void fill(float* y, float value, int n) { y[threadIdx.x % n] = value; }
 void run(float* y, int n) {
-    fill<<<1, 256>>>(y, n);
+    fill<<<1, 256>>>(y, 1.0f, n);
 }
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.lint.tables import words
from kprobe.lint.wording import count


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    for extension in program.extensions:
        for caller, call, callee in extension.calls:
            given = len(call.arguments)
            if call.launch is not None and len(call.launch) > 4:
                message = f"a launch takes a grid, a block, shared bytes and a stream, not {len(call.launch)} values"
                yield Violation(caller.unit.span(call.expression.operands[0]), message, "put several sizes in a `dim3`")
            if any(function.accepts(given) for function in extension.named(call.name)) or not caller.unit.is_sound:
                continue
            # A library may have an overload of that name, and a pack may stand for any number.
            may_be_foreign = call.launch is None and (
                callee.name in words("headers", "known", "names")
                or (any(p.is_tensor for p in callee.parameters) and callee.name in words("torch", "members", "torch"))
            )
            if not may_be_foreign and "..." not in caller.unit.text(call.expression):
                message = f"`{callee.name}` takes {count(len(callee.parameters), 'argument')} but is given {given}"
                yield Violation(caller.unit.span(call.expression.operands[0]), message)
