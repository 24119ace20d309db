"""A permuted or transposed tensor is read through a raw pointer.

Its elements do not lie in the order of its indices. Call `.contiguous()`, or pass its strides.

```diff candidate.py
 CUDA = '''__global__ void twice(float* y) { y[threadIdx.x] *= 2; }
 torch::Tensor run(torch::Tensor x) { twice<<<1, 32>>>(x.data_ptr<float>()); return x; }'''
 ext = load_inline("ext", CPP, CUDA, functions=["run"])
 class ModelNew(nn.Module):
     def forward(self, x):
-        return ext.run(x.t())
+        return ext.run(x.t().contiguous())
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.lint.threads import tensor_of
from kprobe.source.cuda import facts
from kprobe.source.cuda.tree import CudaFunction, Variable
from kprobe.source.python.trace import Site
from kprobe.source.python.values import Data, Jit

_AWARE = ("contiguous", "stride", "strides", "is_contiguous", "reshape", "clone")
_HELP = "call `.contiguous()` on it, or pass its strides"


@rule("warning")
def check(program: Program) -> Iterator[Violation]:
    for launch, function in program.bound_calls:
        for at, (value, parameter) in enumerate(zip(launch.call.arguments, function.parameters, strict=False)):
            if isinstance(value, Data) and value.permuted and _is_read_raw(function, parameter):
                message = f"{_since(value.permuted)}, but `{function.name}` reads it through a raw pointer"
                yield Violation(launch.call.span_of(at), message, _HELP)
    for launch in program.trace.launches:
        if isinstance(launch.target, Jit) and any(isinstance(v, Data) and v.permuted for v in launch.call.arguments):
            strided = [getattr(call.callee, "receiver", None) for call in program.trace.calls(".stride")]
            takes_strides = strided or any("stride" in name for name in launch.given or ())
            for at, value in enumerate(launch.call.arguments):
                if isinstance(value, Data) and value.permuted and not takes_strides:
                    message = f"{_since(value.permuted)}, and the kernel is given no strides"
                    yield Violation(launch.call.span_of(at), message, _HELP)
    for extension in program.extensions:
        for caller, call, _ in extension.launches:
            for argument in call.arguments:
                pointer = tensor_of(argument)
                is_permuted = pointer and facts.definition(pointer.receiver).method in ("t", "transpose", "permute")
                if is_permuted and not any(other.expression.method in ("stride", "strides") for other in caller.calls):
                    yield Violation(
                        caller.unit.span(argument), "this is the raw pointer of a tensor that is not contiguous", _HELP
                    )


def _since(permuted: Site) -> str:
    return f"this is not contiguous since line {permuted.span.line}"


def _is_read_raw(function: CudaFunction, parameter: Variable) -> bool:
    methods = {
        call.expression.method
        for call in function.calls
        if call.expression.method and call.expression.receiver.variable is parameter
    }
    return not parameter.changes and "data_ptr" in methods and methods.isdisjoint(_AWARE)
