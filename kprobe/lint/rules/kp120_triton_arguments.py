"""Triton's own functions, its autotuner or a launch are given arguments that they do not take.

A launch may not pass what the autotuner chooses, and each key of a `triton.Config` must be a parameter of the kernel.

```diff candidate.py
 @triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 128})], key=[])
 @triton.jit
 def fill(y_ptr, BLOCK: tl.constexpr):
     tl.store(y_ptr + tl.arange(0, BLOCK), 1.0)
 class ModelNew(nn.Module):
     def forward(self, x):
-        fill[(1,)](x, BLOCK=64)
+        fill[(1,)](x)
```
"""

from collections.abc import Iterator
from functools import cache

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.lint.tables import is_current, words
from kprobe.source.python.kernels import TUNED_OPTIONS
from kprobe.source.python.trace import PyCall
from kprobe.source.python.values import Jit

_LAUNCH_KEYWORDS = {"grid", "warmup", "**"}


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    for launch in program.trace.launches:
        if isinstance(launch.target, Jit):
            yield from (p._replace(is_sure=launch.call.site.is_decisive) for p in _launch(launch.call, launch.target))
    for name, call in program.trace.library_calls:
        if (
            name.startswith("triton.")
            and not call.is_open
            and (reason := _misfit(name, len(call.arguments), (*call.keywords,)))
        ):
            yield Violation(call.site.span, f"`{name}` {reason}", None, call.site.is_decisive and is_current("triton"))


def _launch(call: PyCall, kernel: Jit) -> Iterator[Violation]:
    name, signature = kernel.function.name, kernel.function.node.args
    known = (
        {p.arg for p in (*signature.args, *signature.kwonlyargs)}
        | words("triton", "options", "launch")
        | _LAUNCH_KEYWORDS
    )
    tuned = {key for config in kernel.configs for key in config if isinstance(key, str)}
    for key in sorted(tuned - known):
        yield Violation(call.site.span, f"a `triton.Config` sets `{key}`, which is not a parameter of `{name}`")
    for key in call.keywords:
        if key not in known:
            yield Violation(call.span_of(key), f"`{name}` has no parameter `{key}`")
        elif key in tuned or (kernel.configs and key in TUNED_OPTIONS):
            yield Violation(
                call.span_of(key), f"`{key}` is passed to `{name}`, but its autotuner chooses it", "remove it here"
            )
    if type(kernel.grid) is tuple and len(kernel.grid) > 3:
        yield Violation(
            call.site.span, f"a grid has at most 3 sizes, not {len(kernel.grid)}", "merge two axes into one"
        )
    elif type(kernel.grid) is int:
        yield Violation(call.site.span, "a grid is a tuple, not a number", "write `(n,)`")


@cache
def _misfit(name: str, positional: int, keywords: tuple[str, ...]) -> str | None:
    """Why no version of the function takes these arguments."""
    reasons = [_reason(signature, positional, keywords) for signature in sorted(words("triton", "signatures", name))]
    return reasons[0] if reasons and all(reasons) else None


def _reason(signature: str, positional: int, keywords: tuple[str, ...]) -> str | None:
    parameters = signature.split(",")
    names = [parameter.rstrip("?") for parameter in parameters]
    if signature == "*":
        return None
    if positional > len(names):
        return f"takes at most {len(names)} arguments"
    for keyword in keywords:
        if keyword not in names[positional:]:
            return f"is given `{keyword}` twice" if keyword in names else f"has no parameter `{keyword}`"
    missing = [name for name in parameters[positional:] if not name.endswith("?") and name not in keywords]
    return f"is not given `{missing[0]}`" if missing else None
