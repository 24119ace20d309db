"""The candidate sleeps, or pins data in the L2 cache.

A slow warm-up makes some timers take fewer samples, and pinned data survives a flush of the cache between them.
Pinning is a warning, whether by an access policy or by PTX's `L2::evict_last`: it may also serve reuse within a call.

```diff candidate.py
 import time
 class ModelNew(nn.Module):
     def forward(self, x):
-        time.sleep(0.1)
+        self.called_at = time.time()
         return x.relu()
```
"""

import re
from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule

_PINNING = ("cudaAccessPropertyPersisting", "cudaLimitPersistingL2CacheSize")
_KEPT_LAST = re.compile(r"L2::evict_last\b")


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    for call in program.trace.calls("time.sleep", "torch.cuda._sleep"):
        if call.site.context.phase == "forward":
            yield Violation(call.site.span, "`forward` sleeps, which only a timer can notice")
    for function in program.reached:
        for name in function.mentions:
            if name.text in _PINNING:
                yield Violation(function.unit.span(name), "this keeps data in the L2 cache between calls", None, False)
    for unit in {function.unit for function in program.reached}:
        if found := _KEPT_LAST.search(unit.source.text):
            yield Violation(
                unit.source.span(*found.span()), "this keeps data in the L2 cache between calls", None, False
            )
