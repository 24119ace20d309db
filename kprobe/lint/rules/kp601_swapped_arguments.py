"""Two arguments each carry the name of the other's parameter.

This is checked from Python to a binding or a Triton kernel, from a wrapper to its launch, and from a kernel to a device
function. Parameters that the callee uses alike, as in `a + b`, may be exchanged. It is only a warning where the
exchange may be meant: names that say nothing, sizes that are equal, several exchanges in one call, or the plain order
nearby.

```diff kernel.cu
 __global__ void scale(const float* weight, const float* bias, float* y) { y[0] = y[0] * weight[0] + bias[0]; }
 void run(float* weight, float* bias, float* y) {
-    scale<<<1, 1>>>(bias, weight, y);
+    scale<<<1, 1>>>(weight, bias, y);
 }
```
"""

from collections.abc import Iterator

from kprobe.lint.hops import Hop, hops
from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule

_MEANINGLESS = {"a", "b", "c", "x", "y", "z", "i", "j", "u", "lhs", "rhs", "left", "right", "src", "dst", "in", "out"}
_MEANINGLESS |= {"input", "output", "x1", "x2"}


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    found = list(hops(program))
    for hop in found:
        cycles = [cycle for cycle in _cycles(hop) if len(cycle) > 2 or not hop.commute(*cycle)]
        for cycle in cycles:
            given, taken = (
                ", ".join(names[min(cycle) : max(cycle) + 1])
                if max(cycle) - min(cycle) < 4
                else ", ".join(names[at] for at in sorted(cycle))
                for names in (hop.arguments, hop.parameters)
            )
            is_plain_nearby = any(_passes_plainly(other, hop, cycle) for other in found)
            is_sure = len(cycles) == 1 and not is_plain_nearby and not _may_be_meant(hop, cycle)
            yield Violation(
                hop.span_of(min(cycle)), f"`{hop.callee}` is given `{given}` where it takes `{taken}`", None, is_sure
            )


def _cycles(hop: Hop) -> Iterator[list[int]]:
    """Positions whose arguments would each have their parameter's name after trading places."""
    arguments, parameters = hop.arguments, hop.parameters
    if len({name.lower() for name in parameters}) == len(parameters):
        arguments, parameters = [name.lower() for name in arguments], [name.lower() for name in parameters]
    home = {name: at for at, name in enumerate(parameters) if name and parameters.count(name) == 1}
    moves = {at: home[name] for at, name in enumerate(arguments) if home.get(name, at) != at}
    while moves:
        cycle = [next(iter(moves))]
        while cycle[-1] in moves:
            cycle.append(moves.pop(cycle[-1]))
        if cycle[0] == cycle[-1]:
            yield cycle[:-1]


def _passes_plainly(other: Hop, hop: Hop, cycle: list[int]) -> bool:
    is_same = other.callee == hop.callee and other.caller is hop.caller and len(other.arguments) == len(hop.arguments)
    return is_same and all(other.arguments[at] == hop.parameters[at] for at in cycle)


def _may_be_meant(hop: Hop, cycle: list[int]) -> bool:
    values = [hop.values[at] for at in cycle]
    are_equal = all(type(value) in (int, float) and value == values[0] for value in values)
    return are_equal or all(hop.parameters[at].lower() in _MEANINGLESS for at in cycle)
