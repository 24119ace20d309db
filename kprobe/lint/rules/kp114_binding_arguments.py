"""Python calls a function of the extension with arguments that it does not take.

A binding knows no keywords and no defaults unless `py::arg` names them. `None` is not a tensor, and neither a float nor
a tuple is an integer.

```diff candidate.py
-CUDA = "torch::Tensor run(torch::Tensor x, torch::Tensor bias) { return x; }"
+CUDA = "torch::Tensor run(torch::Tensor x, std::optional<torch::Tensor> bias) { return x; }"
 ext = load_inline("ext", CUDA, functions=["run"])
 class ModelNew(nn.Module):
     def forward(self, x):
         return ext.run(x, None)
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.lint.wording import count
from kprobe.source.cuda.tree import INTEGERS, CudaFunction, Variable
from kprobe.source.python.layers import is_registered
from kprobe.source.python.trace import PyCall
from kprobe.source.python.values import Bound, Foreign, Items, Method, Value, kind_of


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    for launch, function in program.bound_calls:
        call, target = launch.call, launch.target
        if call.is_open or function.is_variadic or not isinstance(target, Bound):
            continue
        bindings = target.build.extension.bound_as(target.name)
        if any(binding.is_operator for binding in bindings):
            if len(call.arguments) + len(call.keywords) > len(function.parameters):
                yield _wrong_count(call, target.name, function)
        elif len(bindings) == 1 and not (
            bindings[0].call and any(a.kind != "string" for a in bindings[0].call.operands[3:])
        ):
            yield from _fit(call, target.name, function)


def _wrong_count(call: PyCall, name: str, function: CudaFunction) -> Violation:
    given = len(call.arguments) + len(call.keywords)
    help = "a C++ default is unknown to Python: pass every argument" if function.accepts(given) else None
    message = f"`{name}` takes {count(len(function.parameters), 'argument')} but is given {given}"
    return Violation(call.site.span, message, help, call.site.is_decisive)


def _fit(call: PyCall, name: str, function: CudaFunction) -> Iterator[Violation]:
    if call.keywords:
        span = call.span_of(next(iter(call.keywords)))
        yield Violation(span, f"`{name}` takes no keyword arguments", "pass them by position", call.site.is_decisive)
    elif len(call.arguments) != len(function.parameters):
        yield _wrong_count(call, name, function)
    else:
        for position, (value, parameter) in enumerate(zip(call.arguments, function.parameters, strict=True)):
            if given := _refused(value, parameter):
                help = "declare it `std::optional<torch::Tensor>`" if value is None and parameter.is_tensor else None
                message = f"`{name}` takes `{parameter.type} {parameter.name}` but is given {given}"
                yield Violation(
                    call.span_of(position), message, help, call.site.is_decisive and call.site.context.is_certain
                )


def _refused(value: Value, parameter: Variable) -> str | None:
    is_number = parameter.is_scalar and parameter.type != "bool"
    if (parameter.is_tensor or is_number) and (value is None or isinstance(value, tuple | Items | str)):
        return "`None`" if value is None else "a string" if isinstance(value, str) else "a sequence"
    if (parameter.is_tensor or is_number) and isinstance(value, Method) and not isinstance(value.function, str):
        return "a method"
    if (parameter.is_tensor or is_number) and isinstance(value, Foreign) and is_registered(value):
        return "a layer"
    if parameter.is_tensor and type(value) in (int, float, bool):
        return "a number"
    if is_number and parameter.type in INTEGERS and type(value) is float:
        return "a float"
    if parameter.pointers == 1 and parameter.type in ("float", "double", "int") and kind_of(value) == "tensor":
        return "a tensor"
    return (
        "an integer" if type(value) is int and ("vector<" in parameter.type or "ArrayRef" in parameter.type) else None
    )
