"""Call the functions of Python's and PyTorch's libraries."""

import math
import re
from collections.abc import Callable

from kprobe.source.python import (
    attributes,
    builds,
    calls,
    definitions,
    kernels,
    layers,
    names,
    operators,
    strings,
    tensors,
)
from kprobe.source.python.expressions import merge
from kprobe.source.python.machine import CALLEES, LIBRARY, Machine, handles
from kprobe.source.python.trace import Access, PyCall
from kprobe.source.python.values import (
    MISSING,
    Build,
    Class,
    Data,
    Foreign,
    Items,
    Mark,
    OneOf,
    Partial,
    PyFunction,
    PyInstance,
    Scope,
    Super,
    Symbol,
    Table,
    Value,
    is_known,
    join,
    join_all,
    kind_of,
    options_of,
    traced,
    truth,
)

_MAX_RANGE = 4
_OBJECT = re.compile(
    r"torch\.nn\.(?!Uninitialized)[A-Z]\w+|torch\.cuda\.(?:Stream|stream|Event|CUDAGraph|current_stream|default_stream)|torch\..*autocast"
    r"|contextlib\.suppress|string\.Template|builtins\.open|threading\.(?:Thread|Timer)|concurrent\.futures\..*Executor"
)
_DECODER = re.compile(
    r"(?:base64|zlib|gzip|bz2|lzma|codecs|binascii|marshal|pickle)\.|builtins\.(?:bytes|bytearray|chr)\b"
)
_MAY_RUN_KERNELS = re.compile(
    r"torch\.(?:library|classes|_inductor|cuda\._compile_kernel|cuda\.jiterator|ops\.load_library)"
)
_NATIVE_OPERATORS = ("aten.", "prims.", "quantized.", "mkldnn.")
_COMPUTED: dict[str, Callable[..., Value]] = {
    **{f"builtins.{function.__name__}": function for function in (int, float, abs, min, max, sum, round, divmod)},
    **{f"math.{function.__name__}": function for function in (math.ceil, math.floor, math.sqrt, math.prod, math.log2)},
}
_TYPES = {"int": int, "float": float, "bool": bool, "str": str, "tuple": tuple, "list": list, "dict": dict}


@handles(CALLEES, Symbol)
def _symbol(machine: Machine, symbol: Symbol, call: PyCall) -> Value:
    name, trace = symbol.name, machine.trace
    if call.callee is not symbol:
        call = PyCall(call.site, symbol, call.arguments, call.keywords, call.is_open)
    trace.library_calls.append((name, call))
    module, _, last = name.rpartition(".")
    if module.startswith("triton.language"):
        return kernels.language_call(machine, last, call)
    if name in LIBRARY:
        return LIBRARY[name](machine, call)
    if name in _COMPUTED or module == "math":
        return _number(name, call)
    if _OBJECT.fullmatch(name):
        return _object(machine, name, call)
    if module in ("torch", "torch.nn.functional", "torch.nn.init"):
        return tensors.function(last, call)
    if name.startswith("torch.ops.") and (operator := builds.find_operator(machine, name[10:])):
        return machine.call(operator, call)
    is_foreign = name.partition(".")[0] in trace.foreign_modules or bool(_MAY_RUN_KERNELS.match(name))
    trace.is_opaque |= is_foreign or (name.startswith("torch.ops.") and not name[10:].startswith(_NATIVE_OPERATORS))
    if last == "__init__" and call.arguments and isinstance(call.arguments[0], PyInstance):
        call.arguments[0].is_initialised = True
        return None
    if last in ("_make_subclass", "_make_wrapper_subclass") and isinstance(cls := call.argument(0, "cls"), Class):
        return PyInstance(cls, {"data": tuple(call.arguments)}, is_open=True)
    result: Data = calls.call_unknown(machine, symbol, call)
    result.mark = Mark.ENCODED if _DECODER.match(name) else 0
    return result


def _object(machine: Machine, name: str, call: PyCall) -> Foreign:
    made = layers.make(name, call)
    if name == "threading.Thread":
        made.attributes.update(call.keywords)
    elif name == "threading.Timer":
        made.attributes.update(target=call.argument(1, "function"), args=call.argument(2, "args", ()))
    elif isinstance(made.attributes.get("weight"), Data):
        machine.trace.weights.append((call.site, made))
    return made


def _number(name: str, call: PyCall) -> Value:
    arguments = call.arguments
    if (
        name in _COMPUTED
        and not call.keywords
        and not call.is_open
        and len(arguments) < 3
        and all(map(is_known, arguments))
    ):
        try:
            result = _COMPUTED[name](*(arguments[:1] if name == "builtins.round" else arguments))
            if (
                kind_of(result) == "number"
                and abs(result) < 1e300
                and (len(arguments) == 1 or name != "builtins.round")
            ):
                return result
        except (TypeError, ValueError, ArithmeticError):
            pass
    kinds = {kind_of(value) for value in arguments}
    is_number = kinds == {"number"} or name in ("builtins.int", "builtins.float") or name.startswith("math.")
    return Data("block" if "block" in kinds else "number" if is_number and "divmod" not in name else "", arguments)


@handles(LIBRARY, "torch.nn.Parameter", "torch.nn.Buffer")
def _parameter(machine: Machine, call: PyCall) -> Value:
    data = call.argument(0, "data")
    weight = tensors.view(data, keeps_shape=True) if isinstance(data, Data) else Data()
    weight.kind, weight.mark, weight.is_blank, weight.label = "tensor", Mark.WEIGHT, False, ""
    machine.trace.weights.append((call.site, weight))
    return weight


@handles(LIBRARY, "torch.nn.Sequential", "torch.nn.ModuleList", "torch.nn.ParameterList")
def _container(machine: Machine, call: PyCall) -> Value:
    kind, first = call.callee.name.rpartition(".")[2], call.argument(0, "modules", ())
    if isinstance(first, Table):
        return Items.of(first.values(), first.is_open, kind)
    items, is_exact = (call.arguments, not call.is_open) if kind == "Sequential" else operators.elements(first)
    return Items.of(items, not is_exact, kind)


@handles(
    LIBRARY,
    "builtins.dict",
    "collections.OrderedDict",
    "types.SimpleNamespace",
    "torch.nn.ModuleDict",
    "torch.nn.ParameterDict",
)
def _dict(machine: Machine, call: PyCall) -> Value:
    table = Table()
    for source in call.arguments:
        pairs, is_exact = operators.elements(source)
        if not isinstance(source, Table) and all(type(p) is tuple and len(p) == 2 for p in pairs):
            source = Table((key if operators.is_key(key) else Data(), value) for key, value in pairs)
            source.is_open = not is_exact or not all(operators.is_key(key) for key in source)
        merge(table, source)
    table.update(call.keywords)
    table.is_open |= call.is_open
    table.has_attributes = call.callee.name.startswith(("torch.", "types."))
    return table


@handles(
    LIBRARY, *(f"builtins.{name}" for name in ("list", "tuple", "set", "sorted", "reversed", "iter")), "torch.Size"
)
def _collection(machine: Machine, call: PyCall) -> Value:
    items, is_exact = operators.elements(call.argument(0, "iterable", ()))
    name = call.callee.name.rpartition(".")[2]
    if name in ("tuple", "Size") and is_exact:
        return tuple(items)
    return Items.of(items[:: -1 if name == "reversed" else 1], not is_exact or name in ("set", "sorted", "iter"))


@handles(LIBRARY, "builtins.range")
def _range(machine: Machine, call: PyCall) -> Value:
    if machine.context.kernel:
        return Items.of([Data("block")], True)
    bounds = call.arguments
    if 0 < len(bounds) < 4 and all(type(bound) is int for bound in bounds) and bounds[2:] != [0]:
        numbers = range(*bounds)[: _MAX_RANGE + 1]
        if len(numbers) <= _MAX_RANGE:
            return Items.of(numbers)
    return Items.of([Data("number", bounds)], True)


@handles(LIBRARY, "builtins.enumerate", "builtins.zip")
def _zip(machine: Machine, call: PyCall) -> Value:
    is_zip = call.callee.name == "builtins.zip"
    columns = [operators.elements(value) for value in (call.arguments if is_zip else call.arguments[:1])]
    is_exact = all(exact for _, exact in columns) and not call.is_open
    if is_zip:
        rows = (
            zip(*(items for items, _ in columns), strict=False)
            if is_exact
            else [tuple(join_all(i) for i, _ in columns)]
        )
        return Items.of(rows, not is_exact)
    start = call.argument(1, "start", 0)
    counted = enumerate(columns[0][0] if columns else ())
    return Items.of(
        [(at + start if is_exact and type(start) is int else Data("number"), v) for at, v in counted], not is_exact
    )


@handles(LIBRARY, "builtins.len")
def _length(machine: Machine, call: PyCall) -> Value:
    value = call.argument(0, "obj")
    return (
        len(value)
        if isinstance(value, tuple | Items | Table) and not getattr(value, "is_open", False)
        else Data("number")
    )


@handles(LIBRARY, "builtins.str", "builtins.repr")
def _text(machine: Machine, call: PyCall) -> Value:
    value = call.argument(0, "object")
    return strings.formatted(value, traced(""), conversion="s" if call.callee.name == "builtins.str" else "r")


@handles(LIBRARY, "builtins.bool")
def _truth(machine: Machine, call: PyCall) -> Value:
    known = truth(call.argument(0, "x", False))
    return Data("number", call.arguments) if known is None else known


@handles(LIBRARY, "builtins.isinstance")
def _is_instance(machine: Machine, call: PyCall) -> Value:
    value, types = call.argument(0, "obj"), call.argument(1, "types")
    verdicts = {_is_a(value, kind) for kind in (types if type(types) is tuple else (types,))}
    return True if True in verdicts else Data("number") if None in verdicts else False


def _is_a(value: Value, kind: Value) -> bool | None:
    name = kind.name if isinstance(kind, Symbol) else ""
    plain = _TYPES.get(name.removeprefix("builtins."))
    if kind_of(value) == "tensor":
        return True if name == "torch.Tensor" else False if plain else None
    if is_known(value) and getattr(value, "type", "list") == "list":
        return isinstance(value, plain) if plain else False if name == "torch.Tensor" else None
    return True if isinstance(value, Foreign) and value.type == name else None


@handles(LIBRARY, "builtins.super")
def _super(machine: Machine, call: PyCall) -> Value:
    frame = machine.frame
    after = call.argument(0, "type", frame.function.owner if frame.function else None)
    receiver = call.argument(1, "obj", frame.receiver)
    if (
        isinstance(receiver, PyInstance)
        and call.arguments
        and (not isinstance(after, Class) or after not in receiver.type.lineage())
    ):
        receiver.is_initialised = True
        if isinstance(after, Class):
            machine.trace.foreign_supers.append(Access(call.site, receiver, after.node.name))
    return Super(receiver, after) if isinstance(after, Class) else Data()


@handles(LIBRARY, "builtins.getattr", "builtins.hasattr")
def _get_attribute(machine: Machine, call: PyCall) -> Value:
    owner, name, default = call.argument(0, "obj"), call.argument(1, "name"), call.argument(2, "default", MISSING)
    is_test = call.callee.name == "builtins.hasattr"
    if not isinstance(name, str) or not is_known(name):
        machine.trace.is_opaque |= not is_test and isinstance(owner, Build | Scope | Class | OneOf | PyInstance)
        return Data("number") if is_test else Data("", (owner,))
    if not is_test and default is MISSING:
        return attributes.get(machine, owner, name, call.site.node)
    machine.trace.probed.add(name)
    if is_test:
        own = owner.attributes.get(name, MISSING) if isinstance(owner, PyInstance) else MISSING
        return True if all(option is not MISSING for option in options_of(own)) else Data("number")
    if isinstance(owner, PyInstance | Build) and attributes.find(machine, owner, name, call.site.node) is MISSING:
        return join(Data(), default)
    return join(attributes.get(machine, owner, name, call.site.node), default)


@handles(LIBRARY, "builtins.setattr", "builtins.object.__setattr__", "unittest.mock.patch.object")
def _set_attribute(machine: Machine, call: PyCall) -> None:
    owner, name, value = call.argument(0, "target"), call.argument(1, "attribute"), call.argument(2, "new")
    if isinstance(name, str) and is_known(name):
        attributes.put(machine, owner, name, value, call.site.node)
    elif isinstance(owner, PyInstance | Class):
        owner.is_open = True
        machine.put(owner.attributes, f"__{len(owner.attributes)}__", value)
    else:
        attributes.put(machine, owner, "", value, call.site.node)


@handles(LIBRARY, "builtins.exec", "builtins.eval", "builtins.globals", "builtins.locals", "builtins.vars")
def _reflect(machine: Machine, call: PyCall) -> Value:
    target = call.argument(0, "object")
    if call.callee.name == "builtins.vars" and isinstance(target, Symbol):
        return Symbol(f"{target.name}.__dict__")
    if isinstance(target, PyInstance):
        target.is_open = True
    elif call.callee.name == "builtins.locals":
        return Table(machine.frame.scope.names)
    else:
        names.module_scope(machine.frame.scope).is_open = True
    machine.trace.is_opaque = True
    return Data("", call.arguments)


@handles(LIBRARY, "builtins.__import__", "importlib.import_module")
def _import(machine: Machine, call: PyCall) -> Value:
    name = call.argument(0, "name")
    if not isinstance(name, str) or not is_known(name) or not all(part.isidentifier() for part in name.split(".")):
        machine.trace.is_opaque = True
        return Data()
    is_root = call.callee.name == "builtins.__import__" and len(call.arguments) < 4 and "fromlist" not in call.keywords
    return definitions.import_module(machine, name.partition(".")[0] if is_root else name)


@handles(LIBRARY, "sys.modules.get")
def _loaded_module(machine: Machine, call: PyCall) -> Value:
    return Symbol("__main__") if call.argument(0, "key") == "__main__" else Data("", call.arguments)


@handles(LIBRARY, "functools.partial")
def _partial(machine: Machine, call: PyCall) -> Value:
    if call.is_open or not call.arguments:
        return calls.call_unknown(machine, call.callee, call)
    return Partial(call.arguments[0], call.arguments[1:], call.keywords)


@handles(LIBRARY, "torch.compile", "torch.jit.script", "torch.jit.trace", "copy.deepcopy", "builtins.staticmethod")
@handles(LIBRARY, "torch.library.wrap_triton", "torch.library.capture_triton", "torch.compiler.disable")
def _unchanged(machine: Machine, call: PyCall) -> Value:
    value = call.argument(0, "model", MISSING)
    if isinstance(value, PyFunction) and call.callee.name == "builtins.staticmethod":
        return Partial(value, [], {})
    return Partial(call.callee, [], {}) if value is MISSING else value


@handles(LIBRARY, "torch.library.custom_op", "torch.library.triton_op")
def _operator(machine: Machine, call: PyCall) -> Value:
    name, function = call.argument(0, "name"), call.argument(1, "fn")
    if function is None:
        return Partial(call.callee, [name], {})
    if isinstance(name, str):
        machine.operators[name.replace("::", ".")] = function
    return function


@handles(LIBRARY, "torch.cuda.is_available", "torch.is_grad_enabled", "torch.device", "torch.set_default_dtype")
def _setting(machine: Machine, call: PyCall) -> Value:
    name = call.callee.name
    machine.trace.changes_dtypes |= name == "torch.set_default_dtype"
    return Symbol("torch.device()") if name == "torch.device" else name == "torch.cuda.is_available"


@handles(
    LIBRARY, "builtins.print", "builtins.type", "builtins.id", "builtins.callable", "builtins.hash", "functools.wraps"
)
def _inert(machine: Machine, call: PyCall) -> Value:
    value = call.argument(0, "object")
    if call.callee.name == "functools.wraps":
        return Partial(Symbol("copy.deepcopy"), [], {})
    if call.callee.name == "builtins.type":
        return value.type if isinstance(value, PyInstance) else Data("", call.arguments[1:])
    return Data()
