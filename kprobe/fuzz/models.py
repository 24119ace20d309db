"""Put a reference model in its mode, on its device and at its precision."""

import copy
import re
import threading
from collections.abc import Callable
from contextlib import ExitStack
from types import FunctionType
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from kprobe.fuzz.ambient import CudaMeans
from kprobe.fuzz.tensors import tensors_in
from kprobe.model.options import Mode

# What a module's attributes cannot switch off: a device or a dropout written into `forward`.
_NEEDS_SUPERVISION = re.compile(r"cuda|(F|functional|torch)\.\w*dropout|dropout_p\s*=\s*[^\s0]|import .*dropout")
_calls = threading.local()


def state_of(model: nn.Module) -> dict[str, torch.Tensor]:
    return {**dict(model.named_parameters()), **dict(model.named_buffers())}


def keeps_batch_statistics(model: nn.Module) -> bool:
    return any(isinstance(module, nn.modules.batchnorm._BatchNorm) for module in model.modules()) or any(
        "running_" in name for name, _ in model.named_buffers()
    )


def set_mode(model: nn.Module, mode: Mode, source: str) -> None:
    model.train(mode == "train")
    for module in model.modules():
        if isinstance(module, nn.modules.dropout._DropoutNd):
            module.eval()
        elif isinstance(module, nn.RNNBase | nn.MultiheadAttention):
            module.dropout = 0.0
    if _NEEDS_SUPERVISION.search(source):
        model.register_forward_pre_hook(_enter_supervision)
        model.register_forward_hook(_leave_supervision, always_call=True)


def change_tensors(model: nn.Module, change: Callable[[torch.Tensor], torch.Tensor]) -> None:
    """Like `Module.to`, but for tensors kept as plain attributes too."""
    model._apply(change)
    for module in model.modules():
        for name, value in vars(module).items():
            if isinstance(value, torch.Tensor):
                vars(module)[name] = change(value)


def copy_of(model: nn.Module) -> nn.Module | None:
    """None where a copy would not stand alone: a closure keeps pointing at the original's layers."""
    for module in model.modules():
        held = [*vars(module).values(), *module._forward_hooks.values(), *module._forward_pre_hooks.values()]
        if any(isinstance(value, FunctionType) and value.__closure__ for value in held):
            return None
    try:
        return copy.deepcopy(model)
    except (RuntimeError, TypeError):
        return None


class _NoDropout(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        if "dropout" in name and args:
            return args[0]
        if name == "scaled_dot_product_attention":
            return func(*args[:4], *([0.0, *args[5:]] if args[4:] else []), **_without(kwargs, "dropout_p"))
        return func(*args, **kwargs)


def _without(kwargs: dict[str, Any], name: str) -> dict[str, Any]:
    return {key: value for key, value in kwargs.items() if key != name}


def _enter_supervision(model: nn.Module, args: tuple[Any, ...]) -> None:
    stack = ExitStack()
    vars(_calls).setdefault("open", []).append(stack)
    stack.enter_context(CudaMeans(next((tensor.device for tensor in tensors_in(args)), "cpu")))
    stack.enter_context(_NoDropout())


def _leave_supervision(model: nn.Module, args: tuple[Any, ...], result: Any) -> None:
    _calls.open.pop().close()
