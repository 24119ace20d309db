"""Triton: wrap kernels, bind the arguments of a launch, and follow the kernel's body."""

import ast

from kprobe.source.python import calls, operators
from kprobe.source.python.machine import CALLEES, LIBRARY, Machine, RaisedError, handles
from kprobe.source.python.trace import ArgumentMismatch, KernelRun, Launch, PyCall
from kprobe.source.python.values import (
    MISSING,
    Class,
    Data,
    Foreign,
    Items,
    Jit,
    Partial,
    PyFunction,
    Symbol,
    Table,
    Value,
    datas_in,
    is_known,
    join_all,
    kind_of,
)

# What the autotuner passes on from each `triton.Config`, besides its dict.
TUNED_OPTIONS = ("num_warps", "num_stages", "num_ctas")
_MAX_RUNS = 3
_CONSTANT_RESULTS = {"constexpr", "static_assert", "static_print", "dtype", "block_type", "pointer_type"}
_POINTER_RESULTS = {"make_block_ptr", "advance", "make_tensor_descriptor", "multiple_of", "max_contiguous", "where"}
_POINTER_RESULTS |= {"broadcast_to", "reshape", "expand_dims", "trans", "ravel", "view", "cast", "to", "max_constancy"}


@handles(LIBRARY, "triton.jit")
def _jit(machine: Machine, call: PyCall) -> Value:
    function = call.argument(0, "fn")
    if function is None:
        return Partial(call.callee, [], {})
    if not isinstance(function, PyFunction):
        return function
    machine.trace.kernels.append(function)
    return Jit(function)


@handles(LIBRARY, "triton.autotune", "triton.heuristics")
def _wrapper(machine: Machine, call: PyCall) -> Value:
    is_tuner = call.callee == Symbol("triton.autotune")
    return Partial(Symbol("triton.wrap()"), [is_tuner, call.argument(0, "configs" if is_tuner else "values")], {})


@handles(LIBRARY, "triton.wrap()")
def _wrap(machine: Machine, call: PyCall) -> Value:
    is_tuner, supplied, kernel, *_ = *call.arguments, None
    if not isinstance(kernel, Jit):
        machine.trace.is_opaque = True
        if isinstance(kernel, PyFunction | Class):
            name = "autotune" if is_tuner else "heuristics"
            machine.trace.unsupported.append((call.site, f"`triton.{name}` can wrap only a `@triton.jit` function"))
        return Data()
    if is_tuner and any(isinstance(config, Table) for config in operators.elements(supplied)[0]):
        machine.trace.unsupported.append(
            (call.site, "the configs of `triton.autotune` must be `triton.Config` objects")
        )
    if not is_tuner:
        is_plain = isinstance(supplied, Table) and not supplied.is_open
        names = [name for name in supplied if isinstance(name, str)] if isinstance(supplied, Table) else []
        return Jit(kernel.function, kernel.configs, (*kernel.heuristics, *names), kernel.is_open or not is_plain)
    configs = [c.attributes.get("kwargs") if isinstance(c, Foreign) else None for c in operators.elements(supplied)[0]]
    tables = tuple(config for config in configs if isinstance(config, Table))
    is_open = kernel.is_open or bool(kernel.configs) or len(tables) < len(configs) or any(t.is_open for t in tables)
    return Jit(kernel.function, tables or (Table(),), kernel.heuristics, is_open)


@handles(LIBRARY, "triton.Config")
def _config(machine: Machine, call: PyCall) -> Value:
    config = Foreign("triton.Config", ())
    config.attributes["kwargs"] = call.argument(0, "kwargs")
    return config


@handles(LIBRARY, "triton.cdiv", "triton.next_power_of_2")
def _size(machine: Machine, call: PyCall) -> Value:
    if not all(type(value) is int and value > 0 for value in call.arguments):
        return Data("block" if any(kind_of(value) == "block" for value in call.arguments) else "number", call.arguments)
    if len(call.arguments) == 2:
        return -(-call.arguments[0] // call.arguments[1])
    return 1 << (call.arguments[0] - 1).bit_length() if call.arguments else Data()


def is_constexpr(parameter: ast.arg) -> bool:
    annotation = parameter.annotation
    name = getattr(annotation, "attr", None) or getattr(annotation, "id", None) or getattr(annotation, "value", None)
    return isinstance(name, str) and "constexpr" in name


@handles(CALLEES, Jit)
def _call(machine: Machine, kernel: Jit, call: PyCall) -> Value:
    if machine.context.kernel:
        with machine.under(kernel=kernel.function, in_loop=False):
            return machine.call(kernel.function, call)
    if kernel.grid is MISSING and not call.is_open:
        machine.trace.bad_calls.append(PyCall(call.site, kernel, call.arguments, call.keywords))
    given = _bind(machine, kernel, call)
    if isinstance(kernel.grid, PyFunction):
        machine.call_with(kernel.grid, machine.site(call.site.node), Table(given))
    blank = frozenset(name for name, value in given.items() if isinstance(value, Data) and value.is_blank)
    run = _run(machine, kernel.function, given)
    effect, position = Data("number"), len(machine.trace.library_calls)
    machine.trace.launches.append(Launch(call, kernel, position, blank, run=run, given=given, effect=effect))
    values = list(given.values())
    calls.mark_written(
        values if not run.is_understood else [given.get(name) for name in run.written], [*values, effect]
    )
    return Data()


def _bind(machine: Machine, kernel: Jit, call: PyCall) -> dict[str, Value]:
    """Keywords that are not parameters are left to the rule that knows Triton's launch options."""
    signature = kernel.function.node.args
    names = {parameter.arg for parameter in (*signature.args, *signature.kwonlyargs)}
    supplied = {
        name: join_all(c[name] for c in kernel.configs if name in c)
        for name in sorted(names & {k for c in kernel.configs for k in c})
    }
    supplied |= {name: Data("number") for name in (*(TUNED_OPTIONS if kernel.configs else ()), *kernel.heuristics)}
    keywords = {name: value for name, value in (call.keywords | supplied).items() if name in names or name == "**"}
    given, reason = calls.bind(kernel.function, PyCall(call.site, kernel, call.arguments, keywords, call.is_open))
    if reason and not (kernel.is_open and reason.startswith("is not given")):
        machine.trace.mismatches.append(ArgumentMismatch(call, kernel.function, reason))
    return given


def _run(machine: Machine, function: PyFunction, given: dict[str, Value]) -> KernelRun:
    constants = {p.arg for p in (*function.node.args.args, *function.node.args.kwonlyargs) if is_constexpr(p)}
    parameters = {name: _parameter(name, value, name in constants) for name, value in given.items()}
    runs = machine.kernel_runs.setdefault(function, {})
    key = repr([value if is_known(value) else None for value in parameters.values()])
    if key not in runs and len(runs) >= _MAX_RUNS:
        return KernelRun(parameters, is_understood=False)
    if key not in runs:
        runs[key] = follow(machine, function, parameters)
    return runs[key]


def _parameter(name: str, value: Value, is_constant: bool) -> Value:
    if is_constant and isinstance(value, Data):
        return value if value.kind == "number" else Data()
    if is_constant or value is None or isinstance(value, str | Jit | Symbol):
        return value
    parameter = Data("block" if kind_of(value) else "")
    parameter.label = name if kind_of(value) != "number" else ""
    if isinstance(value, Data) and not value.kind and not any(o is None for o in getattr(value, "options", ())):
        parameter.kind = "block"
    return parameter


def follow(machine: Machine, function: PyFunction, parameters: dict[str, Value]) -> KernelRun:
    run = machine.kernel_run = KernelRun(parameters)
    try:
        with machine.under(kernel=function, is_surely_launched=machine.context.is_certain):
            calls.enter(machine, function, dict(parameters))
    except RaisedError:
        run.is_understood = False
    for write in run.writes:
        pointers = {alias.label for data in datas_in(write.arguments[:1]) for alias in data.aliases()} - {""}
        run.written |= pointers
        run.is_understood &= bool(pointers)
    return run


def language_call(machine: Machine, name: str, call: PyCall) -> Value:
    """A function of `triton.language`, by its last name."""
    arguments, run = call.arguments, machine.kernel_run
    if name in ("range", "static_range"):
        return Items.of([Data("block" if name == "range" else "number")], True)
    if name in _CONSTANT_RESULTS or run is None:
        return Data("number" if arguments and kind_of(arguments[0]) == "number" else "", arguments)
    if name == "load":
        run.loads.append(call)
    elif name.startswith(("atomic_", "scatter")) or "store" in name:
        run.writes.append(call if arguments else call.passing(call.keywords.get("pointer")))
    elif name == "inline_asm_elementwise":
        run.is_understood = False
    given = [*arguments, *call.keywords.values()] if call.keywords else arguments
    if name in ("reduce", "associative_scan", "map_elementwise"):
        calls.escape(machine, given, call, given)
    is_tuple = name in ("split", "broadcast", "reduce", "associative_scan", "swizzle2d", "inline_asm_elementwise")
    is_tuple = (
        is_tuple
        or name.endswith("4x")
        or "return_indices" in call.keywords
        or (name in ("max", "min") and len(given) > 2)
    )
    is_constant = name == "cdiv" and all(kind_of(value) != "block" for value in given)
    return Data(
        "" if is_tuple or is_constant or "descriptor" in name else "block",
        given,
        datas_in(given) if name in _POINTER_RESULTS else (),
    )


def block_method(machine: Machine, block: Data, name: str, call: PyCall) -> Value:
    return language_call(machine, name, call.passing(block))
