"""A Triton kernel uses Python that Triton's compiler refuses.

It has no `break`, `continue`, `return` inside a loop, or indexing of elements. It can call only `@triton.jit`
functions, and read only globals that are `tl.constexpr`. The sizes of `tl.arange` and `tl.zeros` must be constant
powers of two. In a kernel that is launched only under some condition, this is a warning.

```diff candidate.py
 @triton.jit
-def fill(y_ptr, n):
+def fill(y_ptr, n: tl.constexpr):
     tl.store(y_ptr + tl.arange(0, n), 1.0)
 class ModelNew(nn.Module):
     def forward(self, x):
         fill[(1,)](x, 64)
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.python.trace import PyCall
from kprobe.source.python.values import Items, Value, kind_of

_LANGUAGE = "triton.language."
_CONSTANT = "declare it `tl.constexpr`, as a parameter or in its assignment"


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    for site, message in program.trace.unsupported:
        yield Violation(site.span, message, None, site.is_decisive and site.context.is_surely_launched)
    for name, call in program.trace.library_calls:
        if call.site.context.kernel and (problem := _refusal(name, call)):
            yield problem._replace(
                span=call.site.span, is_sure=call.site.is_decisive and call.site.context.is_surely_launched
            )


def _refusal(name: str, call: PyCall) -> Violation | None:
    short = name.removeprefix(_LANGUAGE)
    if short == "arange":
        start, end = call.argument(0, "start"), call.argument(1, "end")
        return _size(
            short,
            end - start
            if type(start) is type(end) is int
            else start
            if kind_of(start) == "block"
            else end
            if type(end) is not int
            else None,
        )
    if short in ("zeros", "full") and isinstance(shape := call.argument(0, "shape"), tuple | Items):
        return next(filter(None, (_size(short, size) for size in shape)), None)
    if short == "static_range" and any(kind_of(bound) == "block" for bound in call.arguments):
        return Violation(None, "the bounds of `tl.static_range` must be constant", "use `range`")
    if short in ("program_id", "num_programs") and type(axis := call.argument(0, "axis")) is int and axis > 2:
        return Violation(None, f"a grid has only the axes 0, 1 and 2, not {axis}")
    if name.startswith(("math.", "torch.")) and any(kind_of(value) == "block" for value in call.arguments):
        return Violation(None, f"`{name}` cannot take a Triton tensor", "use its counterpart in `triton.language`")
    return None


def _size(function: str, size: Value) -> Violation | None:
    if kind_of(size) == "block":
        return Violation(None, f"the size of `tl.{function}` must be constant", _CONSTANT)
    if type(size) is int and (size <= 0 or size & (size - 1)):
        help = "round it up with `triton.next_power_of_2`, and mask the rest"
        return Violation(None, f"the size of `tl.{function}` must be a power of two, not {size}", help)
    return None
