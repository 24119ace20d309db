"""The number of values is not that of the names that they are unpacked into.

The shapes of the inputs are those that the reference declares.

```diff candidate.py
 class ModelNew(nn.Module):
     def forward(self, x):
-        batch, rows, columns = x.shape
+        rows, columns = x.shape
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.lint.wording import count


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    for site, values, names in program.trace.unpackings:
        if site.context.is_certain:
            yield Violation(
                site.span, f"this unpacks {count(values, 'value')} into {count(names, 'name')}", None, site.is_decisive
            )
