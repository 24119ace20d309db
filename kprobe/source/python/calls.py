"""Call the candidate's own functions, classes and objects."""

import ast
from collections.abc import Iterable

from msgspec.structs import replace

from kprobe.source.python import caller, layers
from kprobe.source.python.machine import CALLEES, Frame, Machine, RaisedError, handles
from kprobe.source.python.trace import ArgumentMismatch, PyCall
from kprobe.source.python.values import (
    MISSING,
    Bound,
    Build,
    Class,
    Data,
    Foreign,
    Items,
    Jit,
    Mark,
    Method,
    OneOf,
    Partial,
    PyFunction,
    PyInstance,
    Scope,
    Table,
    Value,
    datas_in,
    join_all,
)

_MAX_CALL_DEPTH = 24


def bind(function: PyFunction, call: PyCall) -> tuple[dict[str, Value], str | None]:
    """Its parameters' values, and why Python would refuse the call, if it would."""
    signature = function.node.args
    positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
    is_usual = not (call.keywords or call.is_open or signature.vararg or signature.kwarg or signature.kwonlyargs)
    if is_usual and len(call.arguments) == len(positional):
        return dict(zip(positional, call.arguments, strict=True)), None
    named = [*positional, *(parameter.arg for parameter in signature.kwonlyargs)]
    given, others = dict(zip(positional, call.arguments, strict=False)), Table()
    reason = None
    if call.is_open and not any(key == "**" for key in call.keywords):
        given = dict(list(given.items())[: _exact_arguments(call)])
    if len(call.arguments) > len(positional) and not signature.vararg:
        is_method = function.owner is not None and function.style != "staticmethod"
        reason = (
            f"takes {len(positional) - is_method} positional arguments but is given {len(call.arguments) - is_method}"
        )
    for name, value in call.keywords.items():
        if name in given:
            reason = reason or f"is given `{name}` twice"
        elif name not in named and not signature.kwarg:
            reason = reason or f"has no parameter `{name}`"
        (given if name in named else others)[name] = value
    absent = [name for name in named if name not in given]
    if required := [f"`{name}`" for name in absent if name not in function.defaults]:
        reason = reason or f"is not given {', '.join(required)}"
    rest = [*call.arguments, *call.keywords.values()]
    for name in absent:
        is_default = name in function.defaults and not call.is_open
        given[name] = function.defaults[name] if is_default else Data("", rest, datas_in(rest))
    if signature.vararg:
        extra = call.arguments[len(positional) :]
        given[signature.vararg.arg] = (
            Items.of([Data("", rest, datas_in(rest)), *extra], True) if call.is_open else tuple(extra)
        )
    if signature.kwarg:
        others.is_open = call.is_open
        given[signature.kwarg.arg] = others
    return given, None if call.is_open else reason


def _exact_arguments(call: PyCall) -> int:
    """How many arguments stand before the first `*` of unknown length."""
    node = call.site.node
    stars = [at for at, part in enumerate(node.args) if type(part) is ast.Starred] if isinstance(node, ast.Call) else []
    return stars[0] + isinstance(call.callee, Method | PyInstance | Class) if stars else len(call.arguments)


@handles(CALLEES, PyFunction)
def _function(machine: Machine, function: PyFunction, call: PyCall) -> Value:
    if machine.context.kernel and machine.context.kernel is not function:
        message = f"a Triton kernel can call only `@triton.jit` functions, and `{function.name}` is not one"
        if not getattr(function.node, "decorator_list", None):
            machine.trace.unsupported.append((call.site, message))
    given, reason = bind(function, call)
    if reason:
        machine.trace.mismatches.append(ArgumentMismatch(call, function, reason))
    result = enter(machine, function, given)
    if function.is_memoised:
        machine.trace.memoised.append((call.site, result))
    return result


def enter(machine: Machine, function: PyFunction, given: dict[str, Value]) -> Value:
    if machine.stack.count(function) > 1 or len(machine.stack) > _MAX_CALL_DEPTH:
        machine.trace.is_opaque |= function not in machine.stack
        return Data("", list(given.values()), datas_in(given.values()))
    function.was_called = True
    node, outer, context = function.node, machine.frame, machine.context
    frame = machine.frame = Frame(
        Scope(function.scope.file, function.scope, given), function, next(iter(given.values()), None)
    )
    if context.file is not function.scope.file:
        machine.context = replace(context, file=function.scope.file)
    machine.stack.append(function)
    try:
        if isinstance(node, ast.Lambda):
            return machine.evaluate(node.body)
        ending = machine.execute(node.body)
        if ending is None:
            frame.returns.append((machine.site(node), None))
    finally:
        machine.stack.pop()
        machine.frame, machine.context, machine.last_returns = outer, context, frame.returns
    if frame.yields is not None:
        return Items.of(frame.yields, True)
    if not frame.returns:
        raise RaisedError
    return join_all(value for _, value in frame.returns)


@handles(CALLEES, Class)
def _class(machine: Machine, cls: Class, call: PyCall) -> Value:
    instance = PyInstance(cls)
    constructor = cls.find("__init__")
    if isinstance(allocator := cls.find("__new__"), PyFunction):
        made = machine.call(allocator, call.passing(cls))
        instance = made if isinstance(made, PyInstance) else instance
        instance.is_open = True
    if constructor is not MISSING:
        machine.call(constructor, call.passing(instance))
        return instance
    instance.is_initialised = True
    instance.attributes.update(call.keywords, __arguments__=tuple(call.arguments))
    if cls.foreign_bases() == {"torch.nn.Module"} and (call.arguments or call.keywords) and not call.is_open:
        machine.trace.bad_calls.append(call)
    return instance


@handles(CALLEES, PyInstance)
def _instance(machine: Machine, instance: PyInstance, call: PyCall) -> Value:
    method = instance.type.find("__call__")
    if method is not MISSING:
        return machine.call(method, call.passing(instance))
    return call_forward(machine, instance, call)


def call_forward(machine: Machine, instance: PyInstance, call: PyCall) -> Value:
    if "forward" in instance.attributes:
        return machine.call(instance.attributes["forward"], call)
    method = instance.type.find("forward")
    if method is MISSING:
        return call_unknown(machine, instance, call.passing(*instance.attributes.values()))
    is_static = isinstance(method, Partial | Bound | Method) or getattr(method, "style", "") == "staticmethod"
    return machine.call(method, call if is_static else call.passing(instance))


@handles(CALLEES, OneOf)
def _choice(machine: Machine, choice: OneOf, call: PyCall) -> Value:
    options = [option for option in choice.options if option is not None and option is not MISSING]
    if len(options) == 1:
        return machine.call(options[0], call)
    results = [machine.maybe(lambda: _call_anew(machine, option, call)) for option in options]  # noqa: B023
    return join_all(result for result in results if result is not MISSING)


def _call_anew(machine: Machine, callee: Value, call: PyCall) -> Value:
    """The call as it would be if this one of several possible callees were meant."""
    site = machine.site(call.site.node)
    site = replace(site, context=replace(site.context, is_vague=True))
    return machine.call(callee, PyCall(site, callee, call.arguments, call.keywords, call.is_open))


@handles(CALLEES, Partial)
def _partial(machine: Machine, partial: Partial, call: PyCall) -> Value:
    whole = PyCall(call.site, partial.callee, [*partial.arguments, *call.arguments], partial.keywords | call.keywords)
    whole.is_open = call.is_open
    return machine.call(partial.callee, whole)


@handles(CALLEES, Items)
def _sequential(machine: Machine, items: Items, call: PyCall) -> Value:
    if items.type != "Sequential":
        return _not_callable(machine, items, call)
    value = call.argument(0, "input")
    with machine.under(is_certain=machine.context.is_certain and not items.is_open):
        for layer in list(items):
            value = machine.call_with(layer, machine.site(call.site.node), value)
    return value


@handles(CALLEES, Foreign)
def _foreign(machine: Machine, layer: Foreign, call: PyCall) -> Value:
    result = layers.apply(layer, call)
    if not layer.type.startswith("torch.nn."):
        return call_unknown(machine, layer, call)
    result.sources = (result.sources, escape(machine, layer.sources, call, call.arguments))
    return result


@handles(CALLEES, Build, Scope, type(None), int, float, bool, tuple)
def _not_callable(machine: Machine, callee: Value, call: PyCall) -> Value:
    machine.trace.bad_calls.append(PyCall(call.site, callee, call.arguments, call.keywords))
    machine.trace.is_opaque = True
    return Data("", call.arguments)


@handles(CALLEES, object)
def call_unknown(machine: Machine, callee: Value, call: PyCall) -> Value:
    """It may call whatever it is handed, and return or change any tensor among its arguments."""
    given = [*call.arguments, *call.keywords.values()]
    if machine.context.kernel and machine.kernel_run:
        machine.kernel_run.is_understood = False
    sources = [callee, given, escape(machine, given, call, given)]
    # A tensor that is logged beside the caller's name does not come to depend on it.
    written = (
        [callee, [v for v in given if not caller.tells(machine, v)], sources[2]]
        if machine.knows_its_caller
        else sources
    )
    for data in (datas := datas_in(given)):
        machine.write(data, written)
    return Data("", sources, datas)


def escape(machine: Machine, values: Iterable[Value], call: PyCall, inputs: list[Value]) -> list[Value]:
    """Call each function or model among the values, as code that cannot be followed might."""
    results = []
    for value in values:
        for part in value[:50] if isinstance(value, tuple | list) else (value,):
            if isinstance(part, Build):
                machine.trace.is_opaque = True
            elif _is_callable(part):
                results.append(call_blindly(machine, part, call, inputs))
    return results


def _is_callable(value: Value) -> bool:
    if type(value) in (Data, int):
        return False
    if isinstance(value, OneOf):
        return any(map(_is_callable, value.options))
    if isinstance(value, PyInstance):
        return value.type.find("forward") is not MISSING
    if isinstance(value, Method):
        return not isinstance(value.function, str) or isinstance(value.receiver, Class)
    return isinstance(value, PyFunction | Bound | Jit | Partial) or getattr(value, "type", "") == "Sequential"


def call_blindly(machine: Machine, callee: Value, call: PyCall, inputs: list[Value]) -> Value:
    def attempt() -> Value:
        unknown = Data("", inputs, datas_in(inputs))
        return machine.call(callee, PyCall(machine.site(call.site.node), callee, [unknown], {}, True))

    if machine.escapes > 3:
        machine.trace.is_opaque = True
        return Data("", inputs)
    machine.escapes += 1
    try:
        return machine.maybe(attempt)
    finally:
        machine.escapes -= 1


def mark_written(values: Iterable[Value], sources: list[Value]) -> None:
    for data in datas_in(values):
        data.absorb(sources, Mark.KERNEL)
