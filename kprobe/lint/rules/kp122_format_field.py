"""`str.format` meets a brace that it cannot fill.

In a template for `format`, each brace of the C++ must be doubled.

```diff candidate.py
-CUDA = "__global__ void fill(float* y) { y[0] = {value}; }".format(value=1)
+CUDA = "__global__ void fill(float* y) {{ y[0] = {value}; }}".format(value=1)
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    for site, field in program.trace.bad_templates:
        help = "double the braces that belong to the text, and give a value for each field"
        yield Violation(field.span(0, len(field.text)), "`format` has no value for this field", help, site.is_decisive)
