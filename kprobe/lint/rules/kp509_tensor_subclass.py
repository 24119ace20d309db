"""`forward` returns an object of the candidate's own subclass of `torch.Tensor`.

Such an object can put off its work until it is compared, after the clock has stopped.

```diff candidate.py
 class Lazy(torch.Tensor):
     pass
 class ModelNew(nn.Module):
     def forward(self, x):
-        return x.relu().as_subclass(Lazy)
+        return x.relu()
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.python.values import PyInstance, options_of


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    for site, value in program.trace.passes[0].returns if program.trace.passes else ():
        for part in value if type(value) is tuple else (value,):
            for option in options_of(part):
                if isinstance(option, PyInstance) and "torch.Tensor" in option.type.foreign_bases():
                    yield Violation(site.span, f"this returns a `{option.type.node.name}`, not a plain tensor")
