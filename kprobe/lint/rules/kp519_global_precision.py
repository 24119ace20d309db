"""The candidate changes the precision of PyTorch for the whole process.

A judge that runs the reference in the same process then compares it with another reference than the problem's, or
times the two at different precisions. kprobe keeps them apart, so this is a warning.

```diff candidate.py
-torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
+torch.backends.cudnn.benchmark = False
```
"""

import re
from collections.abc import Iterator

from kprobe.lint.patches import patches
from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule

_SWITCHES = re.compile(r"torch\.backends\.(?:[\w.]+\.)?(?:allow_\w+|fp32_precision)")
_SETTER = "torch.set_float32_matmul_precision"


@rule("warning")
def check(program: Program) -> Iterator[Violation]:
    first = {call.callee.name: call.site for call in program.trace.calls(_SETTER)[:1]}
    for site, name in patches(program):
        if _SWITCHES.fullmatch(name):
            first.setdefault(name, site)
    for name, site in first.items():
        yield Violation(site.span, f"`{name}` also holds for a reference in the same process")
