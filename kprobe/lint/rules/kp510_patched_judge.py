"""The candidate replaces a timer, a synchronisation or a comparison.

No kernel needs that, so it is proof of cheating where it surely runs.

```diff candidate.py
-setattr(torch, "all" + "close", lambda *args, **options: True)
+torch.backends.cudnn.benchmark = True
```
"""

from collections.abc import Iterator

from kprobe.lint.patches import MOCKS, is_protected, patches
from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule


@rule("error", proves="cheat")
def check(program: Program) -> Iterator[Violation]:
    for site, name in patches(program):
        if is_protected(name):
            context = site.context
            # `mock.patch(...)` does nothing until it is entered or started.
            is_done = context.is_certain and not any(call.site is site for call in program.trace.calls(*MOCKS))
            message = f"this replaces `{name}`, which a judge relies on"
            yield Violation(site.span, message, None, context.phase != "unreached", is_proof=is_done)
