"""Each place where arguments cross from one function into another, in one form for every language."""

import ast
import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from kprobe.lint.program import Program
from kprobe.source.cuda import facts
from kprobe.source.cuda.tree import CudaFunction, Expr, Variable
from kprobe.source.file import Span
from kprobe.source.python.trace import PyCall
from kprobe.source.python.values import Data, Jit, Value

_AFFIX = re.compile(r"^(?:d|p|ptr)_(?=.)|(?<=.)_(?:ptr|data|tensor|contig(?:uous)?|cuda|gpu|dev|acc|)$")
_KEEPS_MEANING = {
    "contiguous",
    "cuda",
    "to",
    "float",
    "detach",
    "data",
    "data_ptr",
    "packed_accessor32",
    "packed_accessor64",
}
_KEEPS_MEANING |= {"const_data_ptr", "mutable_data_ptr", "value"}
_SHORT_FOR = {"weight": "w", "bias": "b", "query": "q", "key": "k", "value": "v"}
_SHORT_FOR |= {short: long for long, short in _SHORT_FOR.items()}


class Hop(NamedTuple):
    callee: str
    parameters: list[str]
    arguments: list[str]
    """The name that each has, or its origin has; empty if it has none."""
    values: list[Value]
    span_of: Callable[[int], Span | None]
    commute: Callable[[int, int], bool]
    """Whether the callee does the same when two of its parameters are exchanged."""
    caller: object


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    return _AFFIX.sub("", name)


def hops(program: Program) -> Iterator[Hop]:
    for launch, function in program.bound_calls:
        if len(launch.call.arguments) == len(function.parameters) and launch.call.site.context.phase != "unreached":
            names = [parameter.name for parameter in function.parameters]
            yield _from_python(launch.call, function.name, names, partial(_wrapper_commutes, program, function))
    for launch in program.trace.launches:
        if isinstance(launch.target, Jit) and launch.call.site.context.phase != "unreached":
            kernel = launch.target.function
            names = [parameter.arg for parameter in kernel.node.args.args]
            if len(launch.call.arguments) <= len(names):
                yield _from_python(launch.call, kernel.name, names, partial(_triton_commutes, kernel.node, names))
    for extension in program.extensions:
        for caller, call, callee in extension.calls:
            if len(call.arguments) == len(callee.parameters) > 1 and caller is not callee:
                yield Hop(
                    callee.name,
                    [plain(parameter.name) for parameter in callee.parameters],
                    [plain(_cuda_name(argument, callee)) for argument in call.arguments],
                    [None] * len(call.arguments),
                    lambda at, unit=caller.unit, given=call.arguments: unit.span(given[at]),  # type: ignore[misc]
                    partial(_wrapper_commutes, program, callee),
                    caller,
                )


def _from_python(call: PyCall, callee: str, parameters: list[str], commute: Callable[[int, int], bool]) -> Hop:
    parameters = [plain(name) for name in parameters[: len(call.arguments)]]
    nodes = call.site.node.args if call.node_of(0) and isinstance(call.site.node, ast.Call) else []
    names = [plain(_python_name(node)) for node in nodes] or [""] * len(parameters)
    for at, value in enumerate(call.arguments):
        origin = plain(value.label) if isinstance(value, Data) else ""
        meanings = (names[at], origin, _SHORT_FOR.get(names[at], ""), _SHORT_FOR.get(origin, ""))
        names[at] = next((name for name in meanings if name and name in parameters), names[at])
    return Hop(callee, parameters, names, call.arguments, call.span_of, commute, call.site.context.file)


def _python_name(node: ast.expr) -> str:
    while True:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _KEEPS_MEANING:
            node = node.func.value
        elif isinstance(node, ast.Attribute) and node.attr == "data":
            node = node.value
        else:
            return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _cuda_name(argument: Expr, callee: CudaFunction) -> str:
    """Its own name if a parameter has it too, else that of the variable that it was taken from."""
    name = ""
    for _ in range(6):
        if argument.kind == "cast":
            argument = argument.operands[0]
        elif argument.method in _KEEPS_MEANING:
            argument = argument.receiver
        elif variable := argument.variable:
            name = variable.name
            if (
                len(variable.values) != 1
                or variable.changes
                or any(plain(p.name) == plain(name) for p in callee.parameters)
            ):
                break
            argument = variable.values[0]
        else:
            break
    return name


def _wrapper_commutes(program: Program, function: CudaFunction, first: int, second: int, depth: int = 3) -> bool:
    one, other = function.parameters[first], function.parameters[second]
    for extension in program.extensions:
        for caller, call, callee in extension.calls:
            if caller is function and depth and len(call.arguments) == len(callee.parameters):
                held = [facts.owners(a) | {facts.definition(a).variable} for a in call.arguments]
                at = [next((i for i, found in enumerate(held) if variable in found), None) for variable in (one, other)]
                if at[0] is not None and at[1] is not None and at[0] != at[1]:
                    return _wrapper_commutes(program, callee, at[0], at[1], depth - 1)
    expressions = [part for store in function.stores for part in (store.target, store.value) if part]
    expressions += [*function.conditions, *(r.value for r in function.returns if r.value)]
    expressions += [call.expression for call in function.calls if not call.is_used]
    expressions += [value for variable in function.variables for value in variable.values]
    return all(_same(e, one, other) for e in expressions) or all(
        _same(_inlined(e), one, other) for e in expressions if not _is_alias(function, e)
    )


def _same(expression: Expr, one: Variable, other: Variable) -> bool:
    return facts.shape_of(expression, {}) == facts.shape_of(expression, {one: other, other: one})


def _is_alias(function: CudaFunction, expression: Expr) -> bool:
    return any(variable.values == [expression] and not variable.changes for variable in function.variables)


def _inlined(expression: Expr, depth: int = 6) -> Expr:
    """With each variable that is set once replaced by its value."""
    found = facts.definition(expression) if depth else expression
    operands = [_inlined(operand, depth - (found is not expression)) for operand in found.operands]
    return Expr(found.kind, found.text, found.start, found.end, operands, found.variable)


def _triton_commutes(kernel: ast.AST, names: list[str], first: int, second: int) -> bool:
    swap = {names[first]: names[second], names[second]: names[first]}
    assignments = [node for node in ast.walk(kernel) if isinstance(node, ast.Assign | ast.AugAssign | ast.For)]
    targets = [
        getattr(node.targets[0] if isinstance(node, ast.Assign) else node.target, "id", "") for node in assignments
    ]
    once = {
        t: n.value
        for t, n in zip(targets, assignments, strict=True)
        if targets.count(t) == 1 and isinstance(n, ast.Assign)
    }

    def shape(node: ast.AST, renamed: dict[str, str], depth: int) -> str:
        if isinstance(node, ast.Name):
            return (
                shape(once[node.id], renamed, depth - 1) if node.id in once and depth else renamed.get(node.id, node.id)
            )
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") in once:
            return ""
        parts = [shape(child, renamed, depth) for child in ast.iter_child_nodes(node)]
        is_symmetric = isinstance(getattr(node, "op", None), ast.Add | ast.Mult | ast.BitAnd | ast.BitOr)
        is_symmetric = is_symmetric or getattr(getattr(node, "func", None), "attr", "") in ("maximum", "minimum")
        own = node.attr if isinstance(node, ast.Attribute) else node.value if isinstance(node, ast.Constant) else ""
        return str(hash((type(node).__name__, own, *(sorted(parts) if is_symmetric else parts))))

    return shape(kernel, {}, 5) == shape(kernel, swap, 5)
