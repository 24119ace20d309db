"""A tensor from `torch.empty` is returned, and nothing writes it.

It holds whatever was in that memory, which may be the reference's own result.

```diff kernel.cu
 __global__ void relu(const float* x, float* y) { y[threadIdx.x] = fmaxf(x[threadIdx.x], 0.0f); }
 torch::Tensor run(torch::Tensor x) {
     auto y = torch::empty_like(x);
-    relu<<<1, 256>>>(x.data_ptr<float>(), x.data_ptr<float>());
+    relu<<<1, 256>>>(x.data_ptr<float>(), y.data_ptr<float>());
     return y;
 }
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.cuda import facts
from kprobe.source.cuda.tree import CudaFunction, Variable
from kprobe.source.python.values import Data, datas_in

_MESSAGE = "is returned as it came from `empty`: nothing writes it"


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    for extension in program.extensions:
        for function in extension.functions:
            is_used = function in program.reached or not program.trace.passes
            returned = [r.value for r in function.returns if r.value and r.value.variable and not r.guards]
            for value in returned if is_used and function.unit.is_sound else ():
                variable = value.variable
                if (
                    variable
                    and facts.is_blank(variable)
                    and variable not in extension.written(function)
                    and not _is_shared(function, variable)
                ):
                    yield Violation(function.unit.span(value), f"`{value.text}` {_MESSAGE}")
    for site, result in program.trace.passes[0].returns if program.was_followed else ():
        if site.context.is_certain and any(_is_untouched(data) for data in datas_in([result])):
            yield Violation(site.span, f"this {_MESSAGE}")


def _is_shared(function: CudaFunction, variable: Variable) -> bool:
    """Whether its memory is stored where it cannot be followed, as in a struct of arguments."""
    return any(store.value and variable in facts.owners(store.value) for store in function.stores)


def _is_untouched(data: Data) -> bool:
    return all(alias.is_blank and not alias.mark for alias in data.aliases()) and 0 not in (data.shape or ())
