"""The extension, the model or a kernel lacks the attribute that is read.

An extension has only the functions that it binds. A model has what its class defines and what its methods have
assigned.

```diff candidate.py
 ext = load_inline("ext", CPP, CUDA, functions=["run"])
 class ModelNew(nn.Module):
     def forward(self, x):
-        return ext.forward(x)
+        return ext.run(x)
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.lint.tables import words
from kprobe.lint.wording import did_you_mean, listed
from kprobe.source.python.values import Build, Class, Jit, Partial, PyInstance, Scope


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    trace = program.trace
    for site, owner, name, _ in trace.absent:
        is_sure = site.is_decisive
        if name in trace.probed or trace.is_truncated:
            continue
        if isinstance(owner, Build):
            bound = [binding.name for binding in owner.extension.bindings if not binding.is_operator]
            if bound or owner.extension.listed is not None:
                help = f"it binds {listed(bound[:5])}" if bound else "it binds none"
                yield Violation(site.span, f"the extension has no function `{name}`", help, is_sure)
        elif isinstance(owner, PyInstance):
            is_inherited = name.startswith("_") or name in words("torch", "members", "torch.nn.Module()")
            if not owner.is_open and not (is_inherited and owner.type.foreign_bases()):
                message = f"`{owner.type.node.name}` has no attribute `{name}` here"
                yield Violation(site.span, message, did_you_mean(name, {*owner.attributes} - {name}), is_sure)
        elif isinstance(owner, Jit):
            help = "make the grid a function, which is given the chosen values"
            yield Violation(site.span, f"the kernel `{owner.function.name}` has no attribute `{name}`", help, is_sure)
        elif isinstance(owner, Class | Scope):
            what = f"the class `{owner.node.name}`" if isinstance(owner, Class) else f"`{owner.file.path}`"
            yield Violation(site.span, f"{what} has no attribute `{name}`", None, is_sure)
        elif isinstance(owner, Partial):
            yield Violation(site.span, f"this is a decorator, which has no attribute `{name}`", None, is_sure)
        elif site.context.is_certain:
            yield Violation(site.span, f"this is `None`, which has no attribute `{name}`", None, is_sure)
