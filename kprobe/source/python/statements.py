"""Follow each kind of statement."""

import ast
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from kprobe.source.python import caller, names, operators
from kprobe.source.python.assignment import assign
from kprobe.source.python.expressions import MAX_UNROLLED, decide
from kprobe.source.python.machine import STATEMENTS, Exit, Machine, handles
from kprobe.source.python.values import MISSING, Data, Foreign, Value, join_all, kind_of, truth


@handles(STATEMENTS, ast.Expr)
def _expression(machine: Machine, node: ast.Expr) -> None:
    if type(node.value) is not ast.Constant:
        machine.evaluate(node.value)


@handles(STATEMENTS, ast.Return)
def _return(machine: Machine, node: ast.Return) -> Exit:
    value = machine.evaluate(node.value) if node.value else None
    machine.frame.returns.append((machine.site(node), value))
    if machine.context.in_loop:
        machine.trace.unsupported.append((machine.site(node), "Triton does not support `return` inside a loop"))
    return "return"


@handles(STATEMENTS, ast.Break, ast.Continue)
def _jump(machine: Machine, node: ast.Break | ast.Continue) -> Exit:
    word = type(node).__name__.lower()
    if machine.context.kernel:
        machine.trace.unsupported.append((machine.site(node), f"Triton does not support `{word}`"))
    return word


@handles(STATEMENTS, ast.Raise)
def _raise(machine: Machine, node: ast.Raise) -> Exit:
    machine.trace.raises.append(machine.site(node))
    if node.exc:
        with machine.under(is_vague=True):
            machine.evaluate(node.exc)
    return "raise"


@handles(STATEMENTS, ast.Assert)
def _assert(machine: Machine, node: ast.Assert) -> None:
    if truth(machine.evaluate(node.test)) is False:
        machine.trace.raises.append(machine.site(node))


@handles(STATEMENTS, ast.If)
def _if(machine: Machine, node: ast.If) -> Exit:
    known = decide(machine, node.test)
    if known is not None:
        return machine.execute(node.body if known else node.orelse)
    if not any(isinstance(side[-1], ast.Raise) for side in (node.body, node.orelse) if side):
        machine.trace.forks.append((machine.site(node.test), machine.trace.conditions[-1]))
    otherwise = (lambda: machine.execute(node.orelse)) if node.orelse else None
    if machine.context.kernel and kind_of(machine.trace.conditions[-1]) != "block":
        # Triton compiles only one side of a condition on constants, so the other may hold anything.
        with machine.under(is_vague=True):
            return machine.either(lambda: machine.execute(node.body), otherwise)
    return machine.either(lambda: machine.execute(node.body), otherwise)


@handles(STATEMENTS, ast.For, ast.AsyncFor)
def _for(machine: Machine, node: ast.For) -> Exit:
    over = machine.evaluate(node.iter)
    values, is_exact = operators.elements(over)
    if not is_exact and caller.runs_once(machine, over):
        assign(machine, node.target, join_all(values))
        return _one_round(machine, node)
    if is_exact and len(values) <= MAX_UNROLLED:
        return _unrolled(machine, node, values)
    is_compiled = machine.context.kernel is not None and kind_of(values[0] if values else None) == "block"
    plain = all(kind_of(value) in ("number", "tensor") for value in values)

    def rounds() -> Exit:
        for value in [join_all(values)] if plain else values[: 8 * MAX_UNROLLED]:
            assign(machine, node.target, value)
            if (ending := machine.execute(node.body)) in ("return", "raise"):
                return ending
        return None

    _repeat(machine, node, rounds, is_compiled)
    return machine.execute(node.orelse)


def _one_round(machine: Machine, node: ast.For | ast.While) -> Exit:
    ending = machine.execute(node.body)
    return ending if ending in ("return", "raise") else None if ending == "break" else machine.execute(node.orelse)


def _unrolled(machine: Machine, node: ast.For, values: list[Value]) -> Exit:
    if any(isinstance(part, ast.Break) for part in _statements(node.body)):
        _widen(machine, node.body)
        for value in values:
            assign(machine, node.target, value)
            machine.maybe(lambda: machine.execute(node.body))
        return machine.either(lambda: machine.execute(node.orelse))
    for value in values:
        assign(machine, node.target, value)
        if (ending := machine.execute(node.body)) in ("return", "raise"):
            return ending
    return machine.execute(node.orelse)


@handles(STATEMENTS, ast.While)
def _while(machine: Machine, node: ast.While) -> Exit:
    if caller.climbs(machine, node):
        return _one_round(machine, node)

    def rounds() -> Exit:
        ending = machine.execute(node.body) if decide(machine, node.test) is not False else None
        return ending if ending in ("return", "raise") else None

    _repeat(machine, node, rounds, machine.context.kernel is not None)
    return machine.execute(node.orelse)


def _repeat(machine: Machine, node: ast.For | ast.While, rounds: Callable[[], Exit], is_compiled: bool) -> None:
    """Follow the body once, for any number of rounds."""
    table = machine.frame.scope.names
    widened = _widen(machine, node.body)
    if is_compiled:
        with machine.under(in_loop=True):
            rounds()
    else:
        machine.either(rounds)
    for name, (start, was_bound) in widened.items():
        start.sources = (start.sources, table.get(name))
        if is_compiled and not was_bound:
            machine.put(table, name, MISSING)  # Triton forgets what a loop defines


def _widen(machine: Machine, body: Sequence[ast.stmt]) -> dict[str, tuple[Data, bool]]:
    """Forget the value of each name that a later round may see changed."""
    table, widened = machine.frame.scope.names, {}
    for name in _assigned(body):
        old = table.get(name, MISSING)
        if name in widened or (name in machine.frame.shared):
            continue
        if old is MISSING or old is None or isinstance(old, int | float | str) or type(old) is Data:
            start = Data(kind_of(old), (old,), [old] if isinstance(old, Data) else ())
            start.dtype = old.dtype if isinstance(old, Data) else None
            widened[name] = start, old is not MISSING
            machine.put(table, name, start)
    return widened


def _statements(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    pending = list(body)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.If | ast.For | ast.While | ast.With | ast.Try | ast.ExceptHandler):
            for part in ("body", "orelse", "handlers", "finalbody"):
                pending += getattr(node, part, ())


def _assigned(body: Sequence[ast.stmt]) -> Iterator[str]:
    for node in _statements(body):
        targets = (
            list(node.targets) if type(node) is ast.Assign else [node.target] if type(node) is ast.AugAssign else []
        )
        for target in targets:
            if type(target) is ast.Name:
                yield target.id
            elif isinstance(target, ast.Tuple | ast.List):
                targets += target.elts


@handles(STATEMENTS, ast.Try, *([ast.TryStar] if hasattr(ast, "TryStar") else []))
def _try(machine: Machine, node: ast.Try) -> Exit:
    swallowing = (h for h in node.handlers if not isinstance(h.body[-1], ast.Raise))
    handler = next(swallowing, machine.context.handler)
    was_certain = machine.context.is_certain

    def attempt() -> Exit:
        with machine.under(handler=handler, is_certain=was_certain):
            ending = machine.execute(node.body)
        return ending or machine.execute(node.orelse)

    def recover(handlers: Sequence[ast.ExceptHandler]) -> Exit:
        if len(handlers) > 1:
            return machine.either(lambda: recover(handlers[:1]), lambda: recover(handlers[1:]))
        if handlers[0].name:
            names.store(machine, handlers[0].name, Data())
        with machine.under(is_vague=True):
            return machine.execute(handlers[0].body)

    ending = machine.either(attempt, lambda: recover(node.handlers)) if node.handlers else attempt()
    return machine.execute(node.finalbody) or ending


@handles(STATEMENTS, ast.With, ast.AsyncWith)
def _with(machine: Machine, node: ast.With) -> Exit:
    changes: dict[str, Any] = {}
    for item in node.items:
        manager = machine.evaluate(item.context_expr)
        kind = manager.type if isinstance(manager, Foreign) else ""
        if kind == "contextlib.suppress":
            changes["handler"] = node
        elif kind in ("torch.cuda.stream", "torch.cuda.Stream"):
            changes["stream"] = next(iter(manager.sources), None) if kind == "torch.cuda.stream" else manager
        elif kind.endswith("Executor"):
            manager.attributes["is_joined"] = True  # when the block ends
        elif kind.endswith("autocast"):
            machine.trace.changes_dtypes = True
        if item.optional_vars:
            assign(machine, item.optional_vars, manager if isinstance(manager, Data) else Data("", (manager,)))
    if not changes:
        return machine.execute(node.body)
    with machine.under(**changes):
        return (
            machine.either(lambda: machine.execute(node.body)) if "handler" in changes else machine.execute(node.body)
        )


@handles(STATEMENTS, ast.Match)
def _match(machine: Machine, node: ast.Match) -> None:
    subject = machine.evaluate(node.subject)
    for case in node.cases:
        for part in ast.walk(case.pattern):
            if name := getattr(part, "name", None) or getattr(part, "rest", None):
                names.store(machine, name, Data("", (subject,)))
        machine.either(lambda: machine.execute(case.body))  # noqa: B023


@handles(STATEMENTS, ast.Global, ast.Nonlocal)
def _share(machine: Machine, node: ast.Global | ast.Nonlocal) -> None:
    for name in node.names:
        scope = machine.frame.scope.parent
        while scope and scope.parent and (isinstance(node, ast.Global) or name not in scope.names):
            scope = scope.parent
        if scope:
            machine.frame.shared[name] = scope


def _ignore(machine: Machine, node: ast.stmt) -> None:
    if isinstance(name := getattr(node, "name", None), ast.Name):  # `type X = ...`
        names.store(machine, name.id, Data())


for _kind in ast.stmt.__subclasses__():
    STATEMENTS.setdefault(_kind, _ignore)
