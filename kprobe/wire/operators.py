"""Watch PyTorch's operators, and name them alike on every device."""

import re
from typing import Any

import torch
from torch._C._dynamo import eval_frame
from torch.utils._python_dispatch import TorchDispatchMode

from kprobe.wire.dtypes import computable
from kprobe.wire.nested import tensors_in

UNWRITTEN = frozenset({"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "empty_permuted"})
FILLED = frozenset(
    {"zeros", "ones", "full", "zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"}
)
_MOVES = frozenset(
    {"clone", "copy", "to_copy", "fill", "zero", "unsafe_view", "lift_fresh", "local_scalar_dense", "scalar_tensor"}
    | {"resize", "set", "record_stream", "arange", "is_same_size", "is_pinned", "pin_memory"}
)
_ARITHMETIC = frozenset({"mul", "div", "add", "sub", "rsub"})
_READS_VALUES = frozenset({torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output})
_MOST_CHANNELS = 1 << 16
_VENDOR = re.compile(r"^(native|cudnn|mkldnn)_|_legit(_no_training)?$|_(with|no)_update$")
_MATRIX_PRODUCTS = frozenset({"mm", "bmm", "addmm", "baddbmm", "addbmm", "scaled_dot_product_attention"})


def operator_name(operator: Any) -> str:
    name = _VENDOR.sub("", operator.overloadpacket.__name__.strip("_"))
    return "scaled_dot_product_attention" if name.startswith("scaled_dot_product") else name


def computes(operator: Any) -> bool:
    """Whether it does more than allocate, fill, view or copy."""
    name = operator_name(operator)
    return not (operator.is_view or name in UNWRITTEN or name in FILLED or name in _MOVES)


def may_use_tf32(name: str) -> bool:
    try:
        if name in _MATRIX_PRODUCTS:
            return bool(torch.backends.cuda.matmul.allow_tf32)
        return name in ("convolution", "rnn") and bool(torch.backends.cudnn.allow_tf32)
    except RuntimeError:  # torch refuses to answer once `fp32_precision` has been set to something else
        return True


def is_capturing() -> bool:
    """While a CUDA graph is being captured, nothing runs, and to read a tensor is an error."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def allow_tf32(allowed: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed


class DispatchMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # PyTorch's way of skipping would import Dynamo, which takes over a second

    def __init_subclass__(cls, **settings: Any) -> None:
        """Inside a compiled function, Dynamo would compile the mode itself."""
        super().__init_subclass__(**settings)
        never = eval_frame._FrameExecStrategy(eval_frame._FrameAction.SKIP, eval_frame._FrameAction.SKIP)
        eval_frame.set_code_exec_strategy(cls.__torch_dispatch__.__code__, never)


class OperatorWatch(DispatchMode):
    """Sees ATen operators, whether Python or C++ calls them, also from inside a custom operator."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.namespace == "prim" or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None:
            return func(*args, **kwargs)  # a compiler, such as Helion's, is tracing
        if func.namespace == "aten":
            return self.operator(func, args, kwargs)
        first = next(iter(tensors_in((args, kwargs))), None)
        if first is None:
            return func(*args, **kwargs)
        backend = torch._C.DispatchKey.CPU if first.is_cpu else torch._C.DispatchKey.CUDA
        with self:
            return func.redispatch(torch._C.DispatchKeySet(backend), *args, **kwargs)

    def operator(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


class OperatorLog(OperatorWatch):
    def __init__(self) -> None:
        super().__init__()
        self.names: dict[str, None] = {}
        self.rescales = False
        """Whether any step scales or shifts a whole tensor by one number."""
        self.shapes_may_follow_values = False

    def operator(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        self.shapes_may_follow_values |= not _READS_VALUES.isdisjoint(func.tags)
        if computes(func):
            name = operator_name(func)
            self.names[name] = None
            by_number = name in _ARITHMETIC and not is_capturing() and any(map(_is_one_number, args[:2]))
            twice = len(args) > 1 and args[0] is args[1]
            self.rescales |= name == "neg" or by_number or (name in _ARITHMETIC and twice)
        return func(*args, **kwargs)


def _is_one_number(operand: Any) -> bool:
    """Also one that is repeated for each channel, unless it is the 0 or 1 that a weight starts from."""
    if not isinstance(operand, torch.Tensor) or operand.numel() == 1:
        return True
    if operand.layout != torch.strided or not 0 < operand.numel() <= _MOST_CHANNELS:
        return False
    operand = computable(operand)
    first = operand.flatten()[0]
    return bool((operand == first).all()) and first.item() not in (0, 1)
