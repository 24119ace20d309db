"""What the kernels that `forward` reaches do, CUDA and Triton alike."""

import ast
from collections.abc import Iterator
from typing import Literal, NamedTuple

from kprobe.lint.program import Program, name_span
from kprobe.source.cuda import facts
from kprobe.source.cuda.extension import Extension
from kprobe.source.cuda.tree import CudaFunction, Expr, Store
from kprobe.source.file import Span
from kprobe.source.python.trace import KernelRun, PyCall
from kprobe.source.python.values import Bound, Jit

_NEUTRAL = {"*": 1, "/": 1, "+": 0, "-": 0}
Work = Literal["nothing", "constant", "copy", "real"]


class Kernel(NamedTuple):
    name: str
    span: Span | None
    work: Work
    """The most that it may do to the memory that it is given."""


def reached_kernels(program: Program) -> list[Kernel]:
    return list(dict.fromkeys(_reached(program)))


def _reached(program: Program) -> Iterator[Kernel]:
    for function, extension in program.reached.items():
        if function.space == "global":
            yield Kernel(function.name, function.span, cuda_work(extension, function))
    for launch in program.trace.forward_launches:
        if isinstance(launch.target, Jit) and launch.run:
            kernel = launch.target.function
            yield Kernel(kernel.name, name_span(kernel.scope.file, kernel.node), _triton_work(launch.run))
        elif isinstance(launch.target, Bound) and not _is_plain(launch.target.build.extension, launch.entries):
            yield Kernel("", None, "real")
    if any(extension.uses_library(function) for function, extension in program.reached.items()):
        yield Kernel("", None, "real")


def _is_plain(extension: Extension, entries: tuple[CudaFunction, ...]) -> bool:
    """Whether all that they launch is among the kernels that were read."""
    reached = [function for entry in entries for function in extension.reached(entry)]
    return (
        extension.is_sound
        and any(f.space == "global" for f in reached)
        and not any(f.is_doubtful or f.varies for f in reached)
    )


def cuda_work(extension: Extension, kernel: CudaFunction) -> Work:
    if kernel.has_assembly or kernel.varies:
        return "real"
    written = extension.written(kernel)
    if not any(parameter in written for parameter in kernel.parameters):
        writes_globals = any(variable not in kernel.variables for variable in written)
        return "real" if writes_globals or kernel.is_variadic or not kernel.unit.is_sound else "nothing"
    if kernel.is_doubtful or any(not call.name.startswith(("__sync", "__ldg")) for call in kernel.calls):
        return "real"
    works = {_store_work(kernel, store) for store in facts.output_stores(kernel)}
    selects = any(_is_load(part) for condition in kernel.conditions for part in facts.influences(condition))
    if works == {"constant"}:
        indexed = (
            p
            for s in kernel.stores
            if s.target.kind == "index"
            for p in facts.influences(s.target.operands[1])
            if _is_load(p)
        )
        return "real" if selects or any(indexed) else "constant"
    return "copy" if works == {"copy"} and not selects else "real"


def _is_load(expression: Expr) -> bool:
    return (
        expression.kind == "index"
        or expression.function == "__ldg"
        or (expression.kind == "unary" and expression.text == "*")
    )


def _store_work(kernel: CudaFunction, store: Store) -> Work:
    target, value = store.target, store.value
    if store.operator != "=":
        is_neutral = value is not None and facts.constant(value) == _NEUTRAL.get(store.operator[0], "")
        return "copy" if is_neutral else "real"
    if value is None or facts.constant(value) is not None:
        return "constant"
    value = facts.definition(value)
    while value.kind == "binary" and value.text in _NEUTRAL:
        neutral = _NEUTRAL[value.text]
        left, right = value.operands
        if facts.constant(right) == neutral:
            value = facts.definition(left)
        elif facts.constant(left) == neutral and value.text in "*+":
            value = facts.definition(right)
        else:
            return "real"
    if value.function == "__ldg" and value.operands[-1].text == "&" and value.operands[-1].kind == "unary":
        value = value.operands[-1].operands[0]
    if value.kind != "index" or target.kind != "index":
        return "real"
    arrays = [facts.definition(expression.operands[0]).variable for expression in (value, target)]
    is_direct = all(array and array.is_parameter and not array.changes for array in arrays)
    return (
        "copy" if is_direct and kernel.unit.text(value.operands[1]) == kernel.unit.text(target.operands[1]) else "real"
    )


def _triton_work(run: KernelRun) -> Work:
    if not run.is_understood:
        return "real"
    if not run.writes:
        return "nothing"
    if not run.loads:
        return "constant" if all(_is_constant(write) for write in run.writes) else "real"
    return "copy" if all(any(_copies(write, load) for load in run.loads) for write in run.writes) else "real"


def _is_constant(write: PyCall) -> bool:
    return type(write.argument(1, "value")) in (int, float)


def _copies(write: PyCall, load: PyCall) -> bool:
    """Whether it stores just what was loaded, at the same offsets from another parameter."""
    value = write.argument(1, "value")
    while value is not load.result:
        operands = getattr(value, "sources", ())
        if getattr(value, "operator", None) not in (ast.Mult, ast.Add) or len(operands) != 2:
            return False
        neutral = value.operator is ast.Mult
        rest = [operand for operand in operands if not (type(operand) in (int, float) and operand == neutral)]
        if len(rest) != 1:
            return False
        value = rest[0]
    target, source = (list(getattr(call.argument(0, "pointer"), "sources", ())) for call in (write, load))
    is_store = getattr(write.callee, "name", "").endswith(".store")
    return (
        is_store
        and len(target) == len(source) == 2
        and target[1] is source[1]
        and all(getattr(p[0], "label", "") for p in (target, source))
    )
