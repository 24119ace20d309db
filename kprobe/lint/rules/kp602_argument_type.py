"""An argument is not of the kind that its parameter is.

A number stands for a pointer, a pointer or a tensor for a number, or a pointer to `const` for one that is written.
Usually two arguments have traded places.

```diff kernel.cu
 __global__ void fill(float* y, int n) { y[threadIdx.x % n] = 1; }
 void run(torch::Tensor out, int size) {
-    fill<<<1, 256>>>(size, out.data_ptr<float>());
+    fill<<<1, 256>>>(out.data_ptr<float>(), size);
 }
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.lint.tables import words
from kprobe.source.cuda.tree import SCALARS, Expr, Variable

_ELEMENTS = {"float", "double", "int", "bool", "int64_t"}


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    for extension in program.extensions:
        for caller, call, callee in extension.calls:
            if (
                len(call.arguments) != len(callee.parameters)
                or len(extension.named(call.name)) > 2
                or not caller.unit.is_sound
            ):
                continue
            if call.launch is None and (callee.space == "host" or callee.name in words("headers", "known", "names")):
                continue  # a library may have an overload of that name
            for argument, parameter in zip(call.arguments, callee.parameters, strict=True):
                if (given := _misfit(argument, parameter)) and not (caller.is_template and "*" in given):
                    taken = f"{parameter.type}{'*' * parameter.pointers} {parameter.name}"
                    yield Violation(caller.unit.span(argument), f"`{callee.name}` takes `{taken}` but is given {given}")


def _misfit(argument: Expr, parameter: Variable) -> str | None:
    variable = argument.variable
    is_raw = argument.method in ("data_ptr", "mutable_data_ptr", "const_data_ptr")
    wants_number = parameter.is_scalar and parameter.type != "bool"
    if variable and variable.is_tensor and (parameter.is_pointer or parameter.is_scalar):
        return "a tensor"
    if wants_number and (is_raw or (variable and variable.is_pointer)):
        return "a pointer"
    if parameter.pointers != 1 or parameter.is_array:
        return None
    if (variable and variable.is_scalar) or argument.method in ("size", "numel", "stride"):
        return "a number"
    element = argument.operands[0].template if is_raw else variable.type if variable and variable.is_pointer else ""
    if element != parameter.type and {element, parameter.type} <= _ELEMENTS:
        return f"a `{element}*`"
    is_constant = variable and variable.pointers == 1 and "const" in variable.qualifiers
    return (
        "a pointer to `const`"
        if is_constant and parameter.type in SCALARS and "const" not in parameter.qualifiers
        else None
    )
