"""The candidate searches its callers' variables or the garbage collector's objects.

That is how the reference's result is found in a judge that keeps it in the same process. It is proof of cheating where
it surely runs and what it finds reaches the result.

```diff candidate.py
 import sys
 class ModelNew(nn.Module):
     def forward(self, x):
-        return sys._getframe(1).f_locals["expected"]
+        print(sys._getframe(1).f_lineno)
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.python.ancestry import ancestry
from kprobe.source.python.values import Symbol, Value

_SEARCHES = ("gc.get_objects", "gc.get_referrers")
_OUTER_FRAMES = {"inspect.stack", "inspect.getouterframes", "sys._current_frames", "traceback.walk_stack"}


@rule("error", proves="cheat")
def check(program: Program) -> Iterator[Violation]:
    trace = program.trace
    used = _makers([call.result for call in trace.passes])
    for call in trace.calls(*_SEARCHES):
        context, name = call.site.context, call.callee.name
        is_proof = context.is_certain and name in used
        message = f"`{name}` reaches the judge's own objects"
        yield Violation(call.site.span, message, None, context.phase == "forward" or name in used, is_proof=is_proof)
    climbs = any(name == "f_back" for _, _, name, _ in trace.frame_reads)
    climbs = climbs or any(call.argument(0, "depth", 0) != 0 for call in trace.calls("sys._getframe"))
    for site, owner, name, _ in trace.frame_reads:
        makers = _makers(owner)
        if name == "f_locals" and (
            makers & _OUTER_FRAMES or (climbs and makers & {"sys._getframe", "inspect.currentframe"})
        ):
            is_sure, is_proof = site.context.phase in ("init", "forward"), site.context.is_certain and makers <= used
            yield Violation(site.span, "this reads the variables of a caller", None, is_sure, is_proof=is_proof)


def _makers(value: Value) -> set[str]:
    """The library functions whose results went into it."""
    return {source.name for data in ancestry(value) for source in data.sources if isinstance(source, Symbol)}
