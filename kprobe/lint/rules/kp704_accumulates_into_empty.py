"""A kernel adds into a tensor that comes from `empty`.

```diff kernel.cu
 __global__ void total(const float* x, float* sum) { atomicAdd(sum, x[threadIdx.x]); }
 torch::Tensor run(torch::Tensor x) {
-    auto y = torch::empty({1}, x.options());
+    auto y = torch::zeros({1}, x.options());
     total<<<1, 256>>>(x.data_ptr<float>(), y.data_ptr<float>());
     return y;
 }
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.cuda import facts
from kprobe.source.cuda.tree import CudaFunction, Variable
from kprobe.source.python.values import Jit, datas_in

_HELP = "start from `zeros`"


@rule("warning")
def check(program: Program) -> Iterator[Violation]:
    for extension in program.extensions:
        for caller, call, kernel in extension.launches:
            for argument, parameter in zip(call.arguments, kernel.parameters, strict=False):
                blank = [o for o in facts.owners(argument) if facts.is_blank(o)] if parameter.is_pointer else []
                if (
                    blank
                    and _only_accumulates(kernel, parameter)
                    and not _is_touched_before(caller, blank[0], call.expression.start)
                ):
                    yield Violation(
                        caller.unit.span(argument),
                        f"`{kernel.name}` adds into `{blank[0].name}`, which was never zeroed",
                        _HELP,
                    )
    for launch in program.trace.launches:
        if (
            isinstance(launch.target, Jit)
            and launch.run
            and not any(c.keywords.get("reset_to_zero") for c in program.trace.calls("triton.autotune"))
        ):
            for name in sorted(launch.run.written & launch.blank):
                writes = [
                    w
                    for w in launch.run.writes
                    if any(a.label == name for d in datas_in(w.arguments[:1]) for a in d.aliases())
                ]
                if all(getattr(write.callee, "name", "").endswith("atomic_add") for write in writes):
                    yield Violation(
                        launch.call.site.span,
                        f"`{launch.target.function.name}` adds into `{name}`, which was never zeroed",
                        _HELP,
                    )


def _only_accumulates(kernel: CudaFunction, parameter: Variable) -> bool:
    operators = {s.operator for s in kernel.stores if facts.is_memory(s.target) and parameter in facts.owners(s.target)}
    atomics = [
        c for c in kernel.calls if "tomicAdd" in c.name and c.arguments and parameter in facts.owners(c.arguments[0])
    ]
    return "=" not in operators and bool(operators or atomics)


def _is_touched_before(function: CudaFunction, tensor: Variable, offset: int) -> bool:
    for call in function.calls:
        expression = call.expression
        parts = (
            [expression.receiver]
            if (expression.method or "").endswith("_")
            else []
            if expression.method
            else call.arguments
        )
        if expression.end <= offset and any(tensor in facts.owners(part) for part in parts):
            return True
    return False
