"""Host code is used on the device, or device code on the host.

A kernel can call only `__device__` functions, and cannot use tensors or `TORCH_CHECK`. Host code reaches a kernel only
through a launch, and `cpp_sources` goes to a compiler that knows no CUDA.

```diff kernel.cu
-float square(float x) { return x * x; }
+__device__ float square(float x) { return x * x; }
 __global__ void apply(float* y) { y[0] = square(y[0]); }
```
"""

import re
from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.lint.tables import words
from kprobe.source.cuda.tree import CudaCall, CudaFunction

_HOST_ONLY = re.compile(r"TORCH_CHECK|AT_ERROR|(?:torch|at)::(?:empty|zeros|ones)\w*|std::(?:sort|vector|cout|string)")


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    for extension in program.extensions:
        for caller, call, callee in extension.calls:
            if problem := _crossing(caller, call, callee):
                yield problem._replace(span=caller.unit.span(call.expression.operands[0]))
        for function in extension.functions:
            unit = function.unit
            launch = next((call for call in function.calls if call.launch is not None), None)
            if launch and not unit.is_cuda:
                message = "a kernel is launched in a source that the host compiler builds"
                yield Violation(
                    unit.span(launch.expression.operands[0]),
                    message,
                    "move it to the CUDA source",
                    extension.is_complete,
                )
            for name in (
                function.mentions if function.space in ("global", "device") and not function.is_template else ()
            ):
                if not name.variable and _HOST_ONLY.fullmatch(name.text):
                    yield Violation(unit.span(name), f"`{name.text}` cannot be used in device code")


def _crossing(caller: CudaFunction, call: CudaCall, callee: CudaFunction) -> Violation | None:
    name = callee.name
    spaces = {function.space for function in caller.unit.named[name]}
    if spaces == {"global"} and call.launch is None:
        return Violation(None, f"the kernel `{name}` is called without `<<<grid, block>>>`")
    if call.launch is not None:
        return None if "global" in spaces else Violation(None, f"`{name}` is launched but is not `__global__`")
    if "constexpr" in callee.qualifiers or name in words("headers", "known", "names") or callee.qualifiers_unknown:
        return None
    if caller.space in ("global", "device") and spaces == {"host"}:
        return Violation(None, f"device code calls the host function `{name}`", "mark it `__device__`")
    if caller.space == "host" and spaces == {"device"} and not call.in_lambda and not caller.qualifiers_unknown:
        return Violation(None, f"host code calls the device function `{name}`", "mark it `__host__ __device__`")
    return None
