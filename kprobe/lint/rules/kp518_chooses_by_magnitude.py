"""`forward` measures how large its input is, and branches on that, though the reference does not.

A benchmark draws its values from one narrow range, so a cheaper approximation there can hide behind an exact path that
only a stress test takes. Refusing an input is fine. A guard against overflow is honest too, so this is a warning.

```diff candidate.py
 ext = load_inline("ext", CPP, CUDA, functions=["run"])
 class ModelNew(nn.Module):
     def forward(self, x):
         if x.abs().max() > 0.5:
-            return torch.relu(x)
+            raise ValueError("the input is too large")
         return ext.run(x)
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.python.ancestry import ancestry, marks
from kprobe.source.python.trace import Site, StaticTrace
from kprobe.source.python.values import Mark, Value

_MAGNITUDES = {"abs", "absolute", "norm", "std", "var", "square"}


@rule("warning")
def check(program: Program) -> Iterator[Violation]:
    if (site := _first_choice(program.trace)) and not _first_choice(program.reference_trace):
        help = "compute the same way for inputs of every size"
        yield Violation(site.span, "this chooses what to compute by the magnitude of the input", help)


def _first_choice(trace: StaticTrace) -> Site | None:
    forks = [(site, value) for site, value in trace.forks if site.context.phase == "forward"]
    if not _measures([value for _, value in forks]):
        return None
    return next((site for site, value in forks if _measures(value)), None)


def _measures(value: Value) -> bool:
    """The error of a kernel's result is another matter."""
    measures = [data for data in ancestry(value) if data.function in _MAGNITUDES]
    return bool(marks(measures, Mark.FIRST_INPUT)) and not all(marks(data, Mark.KERNEL) for data in measures)
