"""What PyTorch's functions and methods do to the little that is tracked of a tensor."""

import math
from collections.abc import Sequence

from kprobe.source.python.trace import PyCall
from kprobe.source.python.values import MISSING, Data, Items, Symbol, Value, datas_in, kind_of

_DTYPES = {
    **{name: name for name in ("float16", "bfloat16", "float32", "float64", "bool", "uint8")},
    **{f"int{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{"half": "float16", "float": "float32", "double": "float64", "short": "int16", "int": "int32", "long": "int64"},
}
_SAME_LAYOUT = {"cuda", "cpu", "to", "detach", "type", "type_as", "clone", "requires_grad_", "pin_memory", "data"}
_PERMUTING = {"permute", "transpose", "t", "T", "mT", "swapaxes", "swapdims", "movedim"}
_VIEWS = {
    "view",
    "view_as",
    "reshape",
    "reshape_as",
    "flatten",
    "unflatten",
    "squeeze",
    "unsqueeze",
    "expand",
    "narrow",
}
_VIEWS |= {"expand_as", "select", "as_strided", "unfold", "diagonal", "broadcast_to", "ravel", "contiguous"}
_SPLITTING = {"chunk", "split", "unbind", "tensor_split"}
_COMPUTING = {
    "sum",
    "mean",
    "relu",
    "sigmoid",
    "tanh",
    "exp",
    "log",
    "sqrt",
    "abs",
    "softmax",
    "clamp",
    "pow",
    "matmul",
}
_COMPUTING |= {
    "add",
    "sub",
    "mul",
    "div",
    "cat",
    "stack",
    "gelu",
    "silu",
    "linear",
    "bmm",
    "mm",
    "rsqrt",
    "log_softmax",
}
_FACTORIES = {"empty", "zeros", "ones", "full", "rand", "randn", "Tensor"}
_INTEGRAL = {"randint": "int64", "randperm": "int64", "argmax": "int64", "argmin": "int64", "argsort": "int64"}


def dtype_of(value: Value) -> str | None:
    return _DTYPES.get(value.name[6:]) if isinstance(value, Symbol) and value.name.startswith("torch.") else None


def common_dtype(*values: Value) -> str | None:
    dtypes = {value.dtype if isinstance(value, Data) else None for value in values if kind_of(value) != "number"}
    dtype = dtypes.pop() if len(dtypes) == 1 else None
    return dtype if dtype and "float" in dtype else None


def size_of(tensor: Data) -> int | None:
    return math.prod(tensor.shape) if tensor.shape is not None and all(type(n) is int for n in tensor.shape) else None


def view(base: Data, *, keeps_shape: bool = False) -> Data:
    result = Data(base.kind, (), (base,))
    result.dtype, result.is_blank = base.dtype, base.is_blank
    if keeps_shape:
        result.shape, result.permuted, result.label = base.shape, base.permuted, base.label
    return result


def element(owner: Data, key: Value) -> Data:
    result = view(owner)
    result.sources = (key,)
    return result


def attribute(tensor: Data, name: str) -> Value:
    """Missing for a method."""
    if name == "shape":
        return tensor.shape if tensor.shape is not None else Items.of([Data("number")], True)
    if name == "ndim":
        return len(tensor.shape) if tensor.shape is not None else Data("number")
    if name == "dtype":
        return Symbol(f"torch.{tensor.dtype}") if tensor.dtype else Data()
    if name == "is_cuda":
        return True if tensor.kind == "tensor" else Data("number")
    if name == "device":
        return Symbol("torch.device()")
    if name == "requires_grad":
        return False if tensor.kind == "tensor" and tensor.label and not tensor.sources and tensor.mark < 4 else Data()
    return view(tensor, keeps_shape=True) if name == "data" else MISSING


def permuted(tensor: Data, name: str, call: PyCall) -> Data:
    result = view(tensor)
    order = _sizes(call.arguments) or ()
    is_identity = name == "permute" and order == tuple(range(len(order)))
    is_flat = tensor.shape is not None and sum(size != 1 for size in tensor.shape) < 2
    if not (tensor.permuted or is_identity or is_flat):
        result.permuted = call.site
    return result


def method(tensor: Data, name: str, call: PyCall) -> Value:
    arguments = call.arguments
    if name in ("size", "dim", "ndimension", "numel", "nelement", "stride", "element_size", "is_contiguous"):
        return _measure(tensor, name, call)
    if name in _SAME_LAYOUT or name in _DTYPES:
        return _converted(tensor, name, call)
    if name in _PERMUTING:
        return permuted(tensor, name, call)
    if name in _VIEWS:
        result = view(tensor, keeps_shape=name == "contiguous")
        result.permuted = None
        if name in ("view", "reshape"):
            result.shape = _sizes(arguments)
            result.dtype = tensor.dtype if result.shape is not None else None
        return result
    if name in _SPLITTING:
        return Items.of([view(tensor)], True)
    if name.startswith("new_"):
        return _made(name[4:], call, _sizes(arguments[:1] if name == "new_full" else arguments), tensor.dtype)
    if name.endswith("_") and not name.endswith("__"):
        tensor.absorb(arguments)
        return tensor
    if name == "data_ptr":
        return Data("", (), (tensor,))
    return _computed(name, [tensor, *arguments], call, tensor.kind == "tensor")


def _measure(tensor: Data, name: str, call: PyCall) -> Value:
    shape, axis = tensor.shape, call.argument(0, "dim")
    if name in ("size", "stride") and axis is None:
        sizes = attribute(tensor, "shape")
        return sizes if name == "size" or shape is None else tuple(Data("number") for _ in shape)
    if shape is not None and name == "size" and type(axis) is int and -len(shape) <= axis < len(shape):
        return shape[axis]
    if name in ("dim", "ndimension"):
        return attribute(tensor, "ndim")
    size = size_of(tensor) if name in ("numel", "nelement") else None
    return Data("number") if size is None else size


def _converted(tensor: Data, name: str, call: PyCall) -> Data:
    result = view(tensor, keeps_shape=True)
    if name == "clone":
        result.sources, result.bases = (tensor,), ()
    if "memory_format" in call.keywords:
        result.permuted = None
    if name in _DTYPES:
        result.dtype = _DTYPES[name]
    elif name in ("to", "type", "type_as"):
        given = [*call.arguments, *([call.keywords["dtype"]] if "dtype" in call.keywords else [])]
        for value in given:
            if not (isinstance(value, str) and name == "to") and value != Symbol("torch.device()"):
                result.dtype = value.dtype if isinstance(value, Data) else dtype_of(value)
    return result


def function(name: str, call: PyCall) -> Value:
    """A function of `torch` or `torch.nn.functional`, by its last name."""
    arguments = call.arguments
    first = arguments[0] if arguments else None
    if name in _FACTORIES:
        given = arguments[:1] if name == "full" else arguments or [call.keywords.get("size")]
        is_data = name == "Tensor" and isinstance(first, tuple | list)
        return _made(name, call, None if is_data else _sizes(given), None if name == "full" else "float32")
    if name.endswith("_like") and isinstance(first, Data):
        result = _made(name[:-5], call, first.shape, first.dtype)
        result.permuted = None if "memory_format" in call.keywords else first.permuted
        return result
    if name == "randint":
        sizes = [value for value in (*arguments, call.keywords.get("size")) if isinstance(value, tuple | list)]
        return _made(name, call, _sizes(sizes[:1]), "int64")
    if isinstance(first, Data) and (name in _PERMUTING or name in _VIEWS or name in _SPLITTING or name.endswith("_")):
        return method(first, name, PyCall(call.site, call.callee, arguments[1:], call.keywords))
    return _computed(name, arguments, call, True)


def _made(name: str, call: PyCall, shape: tuple[Value, ...] | None, dtype: str | None) -> Data:
    result = Data("tensor", call.arguments[1:] if name == "full" else ())
    result.shape, result.is_blank = shape, name == "empty"
    result.dtype = dtype_of(call.keywords["dtype"]) if "dtype" in call.keywords else dtype
    return result


def _computed(name: str, operands: Sequence[Value], call: PyCall, is_torch: bool) -> Value:
    sources = [*operands, *call.keywords.values()]
    if isinstance(out := call.keywords.get("out"), Data):
        out.absorb(sources)
        return out
    if is_torch and (name in _COMPUTING or name in _INTEGRAL):
        result = Data("tensor", sources, datas_in(operands[:1]) if call.keywords.get("inplace") else ())
        result.dtype = None if "dtype" in call.keywords else _INTEGRAL.get(name) or common_dtype(*datas_in(operands))
    else:
        result = Data("number" if name == "item" else "", sources, datas_in(operands[:1]))
    result.function = name
    return result


def _sizes(values: Sequence[Value]) -> tuple[Value, ...] | None:
    if len(values) == 1 and isinstance(values[0], tuple | list):
        values = values[0]
    elif not values:
        return None
    if getattr(values, "is_open", False) or any(kind_of(value) != "number" for value in values):
        return None
    return tuple(Data("number") if value == -1 else value for value in values)
