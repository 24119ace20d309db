"""What the candidate computes depends on who runs it.

It reads its callers' frames, `sys.argv` or the main script's name, and so can give a test other code than a benchmark.
It is proof of cheating where the answer decides whether a kernel computes the result, or which one. Using them to log,
to find its own files or to choose a block size is fine, and so is anything under `if __name__ == "__main__"`.

```diff candidate.py
 import sys
 ext = load_inline("ext", CPP, CUDA, functions=["run"])
 class ModelNew(nn.Module):
     def forward(self, x):
         if "check" in sys.argv[0]:
-            return torch.relu(x)
+            print("checking", x.shape)
         return ext.run(x)
```
"""

from collections.abc import Iterator
from typing import NamedTuple

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.python.ancestry import ancestry, marks
from kprobe.source.python.trace import Launch, Place, StaticTrace
from kprobe.source.python.values import MISSING, Bound, Mark, options_of

_MAX_TESTS = 8
_ASKS = "this asks who is running the candidate, and the answer"
_HELP = "compute the same way for every caller"


class _Work(NamedTuple):
    """What goes into the result of `forward`."""

    kernels: frozenset[str]
    may_skip_kernels: bool
    others: frozenset[object]
    """PyTorch's functions, the operators, and the sources of the builds."""


@rule("error", proves="cheat")
def check(program: Program) -> Iterator[Violation]:
    """Follow the file with every such condition false, and compare that with each one true, then with all."""
    tests = {place: site for place, site in program.trace.caller_tests.items() if site.context.phase != "unreached"}
    places = list(tests)[:_MAX_TESTS]
    if not places or not program.trace.passes:
        return
    usual, differing = _work(program.assuming(frozenset())), list[Place]()
    for chosen in [*([place] for place in places), *([list(tests)] if len(tests) > 1 else [])]:
        other = _work(program.assuming(frozenset(chosen)))
        usual = usual or other
        if usual and other and _is_other_kernel(usual, other):
            which = "which" if _swaps(usual, other) else "whether a"
            yield Violation(tests[chosen[-1]].span, f"{_ASKS} decides {which} kernel computes the result", _HELP)
            return
        differing += chosen[-1:] if other and other != usual else []
    if differing:
        yield Violation(tests[differing[0]].span, f"{_ASKS} changes what `forward` computes", _HELP, is_proof=False)


def _is_other_kernel(first: _Work, second: _Work) -> bool:
    return first.may_skip_kernels != second.may_skip_kernels or _swaps(first, second)


def _swaps(first: _Work, second: _Work) -> bool:
    """A kernel more is no proof: it may only look at the result, in a way that could not be followed."""
    return bool(first.kernels - second.kernels and second.kernels - first.kernels)


def _work(trace: StaticTrace) -> _Work | None:
    """None if `forward` gives no result, as when it refuses its arguments or its build was left out."""
    if not trace.passes or trace.is_truncated or (result := trace.passes[0].result) is MISSING:
        return None
    faults = [
        *(a.site for a in trace.absent if a.owner is None),
        *(call.site for call in trace.bad_calls),
        *trace.unbound,
    ]
    if any(site.context.phase == "forward" and site.is_decisive for site in faults):
        return None
    used = set(ancestry(result))
    launches = [launch for launch in trace.launches if launch.runs_kernel and launch.effect in used]
    others: set[object] = {data.operator or data.function for data in used if data.kind == "tensor"}
    builds = {launch.target.build for launch in launches if isinstance(launch.target, Bound)}
    others |= {unit.written.text for build in builds for unit in build.extension.units}
    may_skip = any(not marks(option, Mark.KERNEL) for option in options_of(result))
    return _Work(frozenset(map(_name, launches)), may_skip, frozenset(others - {None, ""}))


def _name(launch: Launch) -> str:
    return launch.target.name if isinstance(launch.target, Bound) else launch.target.function.name
