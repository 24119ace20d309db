"""A constructor uses `nn.Module` in a way that it refuses.

Layers and parameters can be assigned only after `super().__init__()`, `super` must name the class itself, and a buffer
cannot take the name of an attribute that exists.

```diff candidate.py
 class ModelNew(nn.Module):
     def __init__(self):
+        super().__init__()
         self.scale = nn.Parameter(torch.ones(1))
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.python.values import PyInstance


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    trace = program.trace
    for site, _, name, _ in trace.early_stores[:1]:
        yield Violation(
            site.span, f"`{name}` is assigned before `super().__init__()` is called", None, site.is_decisive
        )
    for site, receiver, name, _ in trace.foreign_supers:
        message = f"`{receiver.type.node.name}` does not derive from `{name}`"
        yield Violation(site.span, message, "write `super().__init__()`", site.is_decisive)
    for site, owner, name, _ in trace.registered_twice:
        if isinstance(owner, PyInstance):
            message = f"`{owner.type.node.name}` already has an attribute `{name}`, so it cannot be registered"
            yield Violation(
                site.span, message, "remove the earlier assignment, or rename one of them", site.is_decisive
            )
