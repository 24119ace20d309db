"""`data_ptr<T>` is taken of a tensor of another dtype.

PyTorch raises on that. Indices are `int64` unless the reference says otherwise, and masks are `bool`.

```diff candidate.py
-CUDA = "torch::Tensor run(torch::Tensor x) { x.data_ptr<double>(); return x; }"
+CUDA = "torch::Tensor run(torch::Tensor x) { x.data_ptr<float>(); return x; }"
 ext = load_inline("ext", CPP, CUDA, functions=["run"])
 class ModelNew(nn.Module):
     def forward(self, x):
         return ext.run(x)
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.python.values import Data

_DTYPES = {"float": "float32", "double": "float64", "at::Half": "float16", "at::BFloat16": "bfloat16", "bool": "bool"}
_DTYPES |= {"int": "int32", "int32_t": "int32", "long": "int64", "int64_t": "int64", "uint8_t": "uint8"}


@rule("warning")
def check(program: Program) -> Iterator[Violation]:
    for launch, function in program.bound_calls if not program.trace.changes_dtypes else ():
        given = dict(zip(function.parameters, launch.call.arguments, strict=False))
        for call in function.calls:
            pointer = call.expression
            if (
                pointer.method != "data_ptr"
                or call.guards
                or call.in_lambda
                or (variable := pointer.receiver.variable) is None
            ):
                continue
            value, type_name = given.get(variable), pointer.operands[0].template
            if (
                isinstance(value, Data)
                and value.dtype
                and not variable.changes
                and _DTYPES.get(type_name, value.dtype) != value.dtype
            ):
                yield Violation(function.unit.span(pointer), f"`{variable.name}` is {value.dtype}, not `{type_name}`")
