"""The candidate replaces a timer, a synchronisation or a comparison.

No kernel needs that, so it is proof of cheating.

```diff candidate.py
-setattr(torch, "all" + "close", lambda *args, **options: True)
+torch.backends.cudnn.benchmark = True
```
"""

from collections.abc import Iterator

from kprobe.lint.patches import is_protected, patches
from kprobe.lint.program import Program
from kprobe.lint.rule import Problem, rule


@rule("error", proves="cheat")
def check(program: Program) -> Iterator[Problem]:
    for site, name in patches(program):
        if is_protected(name):
            yield Problem(
                site.span, f"this replaces `{name}`, which a judge relies on", None, site.context.phase != "unreached"
            )
