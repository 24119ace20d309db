"""A kernel reads a tensor that is fresh from `empty`, and writes an input.

Its input and its output have traded places.

```diff kernel.cu
 __global__ void twice(float* result, float* source) { result[threadIdx.x] = 2 * source[threadIdx.x]; }
 torch::Tensor run(torch::Tensor x) {
     auto y = torch::empty_like(x);
-    twice<<<1, 256>>>(x.data_ptr<float>(), y.data_ptr<float>());
+    twice<<<1, 256>>>(y.data_ptr<float>(), x.data_ptr<float>());
     return y;
 }
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.cuda import facts
from kprobe.source.python.values import Data, Jit, Mark, datas_in

_MESSAGE = "only reads `{}`, which is given a tensor that nothing has written, and writes an input through `{}`"


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    for extension in program.extensions:
        for caller, call, kernel in extension.launches:
            pairs = list(zip(call.arguments, kernel.parameters, strict=False))
            written, untouched = extension.written(kernel), set(caller.variables) - extension.written(caller)
            overwritten = [p for a, p in pairs if p in written and any(o.is_parameter for o in facts.owners(a))]
            for argument, parameter in pairs if overwritten else ():
                is_read = parameter.is_pointer and any(name.variable is parameter for name in kernel.mentions)
                if is_read and any(facts.is_blank(owner) and owner in untouched for owner in facts.owners(argument)):
                    yield Violation(
                        caller.unit.span(argument),
                        f"`{kernel.name}` {_MESSAGE.format(parameter.name, overwritten[0].name)}",
                    )
    for launch in program.trace.forward_launches:
        run, given = launch.run, launch.given or {}
        if run and run.is_understood and isinstance(launch.target, Jit) and launch.blank - run.written:
            inputs = [
                name
                for name in sorted(run.written)
                if isinstance(given.get(name), Data) and given[name].mark & Mark.FIRST_INPUT
            ]
            read = {
                alias.label for load in run.loads for data in datas_in(load.arguments[:1]) for alias in data.aliases()
            }
            for name in sorted(read & launch.blank - run.written) if inputs else ():
                yield Violation(
                    launch.call.site.span, f"`{launch.target.function.name}` {_MESSAGE.format(name, inputs[0])}"
                )
