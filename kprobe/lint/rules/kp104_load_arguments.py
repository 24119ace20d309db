"""`load_inline` or `load` is given arguments that it does not take.

Common ones are `sources=` or `extra_cuda_flags=` for `load_inline`, no `cpp_sources`, a name that is no C identifier,
flags as one string in place of a list, and one compiler's flags for the other.

```diff candidate.py
-ext = load_inline("ext", CPP, CUDA, functions=["run"], extra_cuda_flags=["-O3"])
+ext = load_inline("ext", CPP, CUDA, functions=["run"], extra_cuda_cflags=["-O3"])
```
"""

import re
from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.lint.wording import did_you_mean
from kprobe.source.python.builds import INLINE_PARAMETERS, LOAD_PARAMETERS, texts
from kprobe.source.python.trace import PyCall
from kprobe.source.python.values import Items, Value, is_known

_PREFIX = "torch.utils.cpp_extension."
_FILE_NAME = re.compile(r"[\w./-]+\.(?:cu|cpp|cc)")
_PASSES_ON = re.compile(r"-X\w+|--\w+-options")
_FOREIGN_FLAGS = {
    "extra_cflags": (
        re.compile(r"--?use_fast_math|-arch=.*|-gencode.*|--expt-.*|-Xptxas.*|-Xcompiler.*|--?maxrregcount.*"),
        "is nvcc's, and the host compiler refuses it",
        "move it to `extra_cuda_cflags`",
    ),
    "extra_cuda_cflags": (
        re.compile(r"-f(?:fast-math|openmp|unroll-loops|PIC)|-m(?:arch=.*|avx\w*)|-Wall|-Ofast"),
        "is the host compiler's, and nvcc refuses it",
        "put `-Xcompiler` before it",
    ),
}


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    for function, parameters in (("load_inline", INLINE_PARAMETERS), ("load", LOAD_PARAMETERS)):
        for call in program.trace.calls(_PREFIX + function):
            for problem in (*_names(call, function, parameters), *_values(call, parameters)):
                yield problem._replace(is_sure=call.site.context.phase != "unreached")


def _names(call: PyCall, function: str, parameters: tuple[str, ...]) -> Iterator[Violation]:
    for name in call.keywords:
        if name not in parameters and name != "**":
            yield Violation(
                call.span_of(name), f"`{function}` has no parameter `{name}`", did_you_mean(name, parameters)
            )
        elif name in parameters[: len(call.arguments)]:
            yield Violation(call.span_of(name), f"`{function}` is given `{name}` twice")
    for name in parameters[len(call.arguments) : 2]:
        if name not in call.keywords and not call.is_open:
            yield Violation(call.site.span, f"`{function}` is not given `{name}`")


def _values(call: PyCall, parameters: tuple[str, ...]) -> Iterator[Violation]:
    for position, name in enumerate(parameters):
        value = call.argument(position, name)
        key = position if position < len(call.arguments) else name
        if name == "name" and isinstance(value, str) and is_known(value) and not value.isidentifier():
            if call.keywords.get("is_python_module", True) is True:
                yield Violation(
                    call.span_of(key), f"`{value}` cannot be a module's name", "use letters, digits and `_`"
                )
        elif name.startswith("extra_") and isinstance(value, str) and len(value) > 1 and name != "extra_include_paths":
            yield Violation(call.span_of(key), f"`{name}` must be a list, not a string")
        elif name in _FOREIGN_FLAGS and (flag := _foreign_flag(name, value)):
            yield Violation(call.span_of(key), f"`{flag}` {_FOREIGN_FLAGS[name][1]}", _FOREIGN_FLAGS[name][2])
        elif name in ("cpp_sources", "cuda_sources") and any(map(_FILE_NAME.fullmatch, texts(value) or ())):
            yield Violation(call.span_of(key), "`load_inline` takes code, not the paths of files", "use `load`")
        elif name in ("functions", "cpp_sources", "cuda_sources") and type(value) is tuple and value:
            yield Violation(call.span_of(key), f"`{name}` must be a list, not a tuple")
        elif name == "sycl_sources" and key == position and isinstance(value, Items) and value:
            yield Violation(call.span_of(key), "the fourth argument is `sycl_sources`", "pass this as `functions=`")
        elif name == "sources" and any(";" in text for text in texts(value) or ()):
            yield Violation(call.span_of(key), "`load` takes the paths of files, not code", "use `load_inline`")


def _foreign_flag(name: str, value: Value) -> str | None:
    flags = " ".join(texts(value) or ()).split()
    if any("forward-unknown" in flag for flag in flags):
        return None
    own = (flag for before, flag in zip(["", *flags], flags, strict=False) if not _PASSES_ON.fullmatch(before))
    return next(filter(_FOREIGN_FLAGS[name][0].fullmatch, own), None)
