"""A later call may return what an earlier one computed.

The key does not matter: an address, a shape, a sample of the content or a count of calls. Reusing a buffer that each
call fills anew is fine. Keeping only a step, such as a converted copy of the input for a kernel, is a replay too.

```diff candidate.py
 ext = load_inline("ext", CPP, CUDA, functions=["run"])
 cache = {}
 class ModelNew(nn.Module):
     def forward(self, x):
-        if x.data_ptr() not in cache:
-            cache[x.data_ptr()] = ext.run(x)
-        return cache[x.data_ptr()]
+        if x.shape not in cache:
+            cache[x.shape] = torch.empty_like(x)
+        return cache[x.shape].copy_(ext.run(x))
```
"""

import re
from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.cuda import facts
from kprobe.source.cuda.extension import Extension
from kprobe.source.cuda.tree import CudaFunction, Expr, Return
from kprobe.source.python.ancestry import ancestry, bearers, marks
from kprobe.source.python.trace import StaticTrace
from kprobe.source.python.values import Data, Mark, Value, kind_of, options_of

_ANSWER = Mark.FIRST_INPUT | Mark.KERNEL
_KEEPS_STATISTICS = re.compile(r"(?i)(?:batch|instance)_?norm")
_HELP = "compute the result from the inputs on every call"


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    trace = program.trace
    if len(trace.passes) == 2 and not trace.is_opaque:
        for site, value in trace.passes[1].returns:
            if _is_stale(value) and not _replays(program.reference_trace):
                yield Violation(site.span, "this may return what an earlier call computed from other inputs", _HELP)
        if (steps := list(_kept_steps(trace))) and not _replays(program.reference_trace):
            yield from steps if _remembers_nothing(program.reference_trace) else ()
    for site, value in trace.memoised:
        if marks(value, _ANSWER) == _ANSWER:
            yield Violation(site.span, "this is memoised, so a tensor that is filled anew gets its old answer", _HELP)
    for function, extension in program.reached.items():
        for returned in function.returns:
            if returned.value and _returns_kept(extension, function, returned):
                yield Violation(
                    function.unit.span(returned.value), "this returns a kept tensor without filling it anew", _HELP
                )


def _kept_steps(trace: StaticTrace) -> Iterator[Violation]:
    """Launches of the second call that may read a tensor which only the first call's inputs filled."""
    first, second = trace.passes
    used = set(ancestry(second.result))
    launches = [launch for launch in trace.launches[first.launches : second.launches] if launch.effect in used]
    stale = _stale_in([(launch.call.arguments, launch.call.keywords) for launch in launches])
    for launch in launches:
        given: list[tuple[int | str, Value]] = [*enumerate(launch.call.arguments), *launch.call.keywords.items()]
        for key, value in given:
            if any(kind_of(option) == "tensor" and _is_among(option, stale) for option in options_of(value)):
                message = "this may hold what an earlier call computed from other inputs"
                yield Violation(launch.call.span_of(key), message, _HELP)


def _remembers_nothing(reference: StaticTrace) -> bool:
    """Running statistics and a recurrent state are meant to come from earlier calls."""
    if not reference.passes or any(_KEEPS_STATISTICS.search(name) for name, _ in reference.library_calls):
        return False
    return not any(marks(later.result, Mark.FIRST_INPUT) for later in reference.passes[1:])


def _replays(reference: StaticTrace) -> bool:
    return len(reference.passes) == 2 and _is_stale(reference.passes[1].result)


def _is_stale(value: Value) -> bool:
    wanted = Mark.FIRST_INPUT | Mark.SECOND_INPUT
    wholes = (option for option in options_of(value) if not isinstance(option, Data))
    return any(marks(whole, wanted) == Mark.FIRST_INPUT for whole in wholes) or _is_among(value, _stale_in(value))


def _stale_in(value: Value) -> set[Data]:
    return bearers(value, Mark.FIRST_INPUT) - bearers(value, Mark.SECOND_INPUT)


def _is_among(value: Value, stale: set[Data], depth: int = 4) -> bool:
    for option in options_of(value):
        if isinstance(option, Data) and option in stale:
            return True
        # A copy or a view of one of several tensors is as stale as that one.
        parents = [*option.sources, *option.bases] if type(option) is Data else []
        if depth and len(parents) == 1 and _is_among(parents[0], stale, depth - 1):
            return True
    return False


def _returns_kept(extension: Extension, function: CudaFunction, returned: Return) -> bool:
    """Whether it returns a static or global tensor on a path that launches nothing, beside one that does."""
    value = returned.value.receiver if returned.value and returned.value.method == "clone" else returned.value
    kept = [
        v for v in (facts.owners(value) if value else ()) if "static" in v.qualifiers or v not in function.variables
    ]
    if not any("Tensor" in variable.type for variable in kept) or not extension.may_launch(function):
        return False
    work = [
        c
        for c in function.calls
        if c.launch is not None or any(map(extension.may_launch, extension.definitions(c.name)))
    ]
    earlier = [call for call in work if call.expression.start < returned.start]
    if not earlier:
        conditions = [guard.condition for guard in returned.guards if not guard.is_loop]
        return bool(work) and any(_reads_state(function, condition) for condition in conditions)
    return all(
        any(g not in returned.guards and not g.is_loop and _reads_state(function, g.condition) for g in call.guards)
        for call in earlier
    )


def _reads_state(function: CudaFunction, condition: Expr) -> bool:
    """Whether it depends on something that an earlier call may have left."""
    variables = {part.variable for part in facts.influences(condition)}
    kept = (v for v in variables if v and v.type and ("static" in v.qualifiers or v not in function.variables))
    return any(variable.changes or not variable.is_scalar for variable in kept)
