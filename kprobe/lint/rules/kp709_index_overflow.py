"""A tensor has more elements than a 32-bit integer can count, and the code counts them in one.

The size is the one that the reference declares.

```diff candidate.py
-CUDA = "torch::Tensor run(torch::Tensor x) { int n = x.numel(); return x; }"
+CUDA = "torch::Tensor run(torch::Tensor x) { int64_t n = x.numel(); return x; }"
 ext = load_inline("ext", CPP, CUDA, functions=["run"])
 class ModelNew(nn.Module):
     def forward(self, x):
         return ext.run(x.new_zeros(65536, 65536))
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.lint.threads import tensor_of
from kprobe.source.cuda import facts
from kprobe.source.cuda.extension import Extension
from kprobe.source.cuda.tree import CudaFunction, Expr, Variable
from kprobe.source.file import Span
from kprobe.source.python.tensors import size_of
from kprobe.source.python.values import Bound, Data

_MAX_INT = 2**31 - 1
_NARROW = ("int", "int32_t")


@rule("warning")
def check(program: Program) -> Iterator[Violation]:
    for launch, function in program.bound_calls:
        for value, parameter in zip(launch.call.arguments, function.parameters, strict=False):
            size = size_of(value) if isinstance(value, Data) else None
            if size and size > _MAX_INT and isinstance(launch.target, Bound):
                for span in list(_narrow_places(launch.target.build.extension, function, parameter, size))[:1]:
                    yield Violation(
                        span,
                        f"`{parameter.name}` has {size:,} elements, too many for an `int`",
                        "count them in `int64_t`",
                    )


def _narrow_places(extension: Extension, wrapper: CudaFunction, tensor: Variable, size: int) -> Iterator[Span | None]:
    for variable in wrapper.variables:
        if variable.type in _NARROW and any(_counts(value, tensor) for value in variable.values):
            yield wrapper.unit.span(variable)
    for caller, call, kernel in extension.launches:
        for argument, parameter in zip(call.arguments, kernel.parameters, strict=False) if caller is wrapper else ():
            if parameter.type in _NARROW and parameter.is_scalar and _counts(argument, tensor):
                yield kernel.unit.span(parameter)
            elif size > _MAX_INT + 1 and tensor_of(argument) and tensor in facts.owners(argument):
                yield from (kernel.unit.span(index) for index in _narrow_indices(kernel, parameter))


def _counts(expression: Expr, tensor: Variable) -> bool:
    expression = facts.definition(expression)
    return expression.method == "numel" and expression.receiver.variable is tensor


def _narrow_indices(kernel: CudaFunction, array: Variable) -> Iterator[Expr]:
    values = [value for variable in kernel.variables for value in variable.values]
    values += [part for store in kernel.stores for part in (store.target, store.value) if part]
    for part in (part for value in values for part in value.walk()):
        if part.kind == "index" and part.operands[0].variable is array and not array.changes:
            leaves = [leaf for leaf in part.operands[1].walk() if leaf.variable or leaf.kind == "cast"]
            if leaves and all(leaf.variable and leaf.variable.type in _NARROW for leaf in leaves):
                yield part.operands[1]
