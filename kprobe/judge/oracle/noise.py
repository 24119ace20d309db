"""Run the reference as a sloppy but honest kernel would: each operator's result gets the error that it may have.

Where the noise reaches the output amplified (cancellation, a threshold, a deep net), so would a kernel's rounding.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch._decomp import decomposition_table
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from kprobe.judge.oracle import operators
from kprobe.judge.oracle.bounds import real, working_dtype
from kprobe.judge.oracle.dice import Dice
from kprobe.judge.oracle.sums import measure_drift, product_lanes, reduction_lanes, roundoff, sum_noise
from kprobe.judge.oracle.tree import map_tensors, tensors

# In roundoffs: fast intrinsics are good to about 4, and one rounding to a narrow type to 1.
_POINTWISE = 16.0
_NARROW = 3.0
_FAST_TANH = 2.0**-15
_TF32 = 2.0**-10


class Call(NamedTuple):
    name: str
    function: Any
    args: Sequence[Any]
    kwargs: dict[str, Any]

    def __call__(self, convert: Callable[[torch.Tensor], torch.Tensor] | None = None) -> Any:
        """Run it, on converted floating-point operands if asked."""
        if convert is None:
            return self.function(*self.args, **self.kwargs)
        args = map_tensors(lambda tensor: convert(tensor) if tensor.is_floating_point() else tensor, self.args)
        return self.function(*args, **self.kwargs)

    def argument(self, name: str, default: Any = None) -> Any:
        names = [argument.name for argument in self.function._schema.arguments]
        return {**dict(zip(names, self.args, strict=False)), **self.kwargs}.get(name, default)

    def reduced_dimensions(self) -> list[int]:
        rank, named = self.args[0].dim(), self.argument("dim")
        named = [named] if isinstance(named, int) else named
        return [dimension % rank for dimension in named] if named and rank else list(range(rank))


class NoiseMode(TorchDispatchMode):
    def __init__(self, dice: Dice, *, tf32: bool) -> None:
        super().__init__()
        self._dice, self._tf32 = dice, tf32
        self.saw_jump = False
        # For `x - mean` and its square, that `x`: a kernel may sum such squares in one pass, without centring.
        self._centred = WeakIdKeyDictionary()
        self._squared = WeakIdKeyDictionary()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operator imports the compiler, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None) -> Any:
        call = Call(func.overloadpacket.__name__.rstrip("_"), func, args, kwargs or {})
        operands = [] if func.is_view else _inexact(args)
        if not operands or "out" in call.kwargs or any(map(_is_opaque, operands)):
            return call()
        if call.name in operators.UNSTABLE:
            self.saw_jump = True
            return self._with_ties_shuffled(call)
        if call.name in operators.EXACT or call.name in operators.STEPS or call.argument("rounding_mode"):
            result = call()
            self.saw_jump |= call.name not in operators.EXACT or len(_inexact(result)) != len(tensors(result))
            return result
        if func.overloadpacket.__name__.endswith("_"):
            return args[0].copy_(self._noisy(call._replace(function=_OnCopy(func))))
        return self._noisy(call)

    def _noisy(self, call: Call) -> Any:
        result = call()
        outputs = _inexact(result)
        if not outputs:
            self.saw_jump = True
        elif call.name in operators.COMPOSITE and call.function in decomposition_table:
            self._recompute_in_parts(call, outputs)
        elif outputs[0].numel():
            for output, noise in zip(map(real, outputs), self._errors(call, outputs), strict=False):
                if output.element_size() < 4:
                    noise = noise + self._dice.by_value(output) * output * (_NARROW * torch.finfo(output.dtype).eps / 2)
                output.copy_(noise.nan_to_num_(0.0, 0.0, 0.0).add_(output))
        return result

    def _recompute_in_parts(self, call: Call, outputs: list[torch.Tensor]) -> None:
        with self:
            parts = _inexact(decomposition_table[call.function](*call.args, **call.kwargs))
        for output, noisy in zip(outputs, parts, strict=False):
            if output.numel() == noisy.numel():
                output.copy_(noisy.reshape(output.shape))

    def _errors(self, call: Call, outputs: list[torch.Tensor]) -> list[torch.Tensor]:
        name, first = call.name, outputs[0]
        if any(tensor.is_complex() for tensor in _inexact([call.args, outputs])):
            return [self._mixed_error(real(output)) for output in outputs]
        if name in ("sum", "nansum", "mean"):
            return [self._reduction_error(call, first)]
        if name in ("var", "var_mean", "std", "std_mean"):
            return self._variance_errors(call, first)
        if name in ("linalg_vector_norm", "norm"):
            return [self._norm_error(call, first)]
        if name in operators.PRODUCTS or name in operators.CONVOLUTIONS:
            return self._product_errors(call, outputs)
        if name in operators.SCATTERS or name in operators.BLENDS:
            return [self._gathered_error(call, first)]
        if name.startswith(operators.MIXERS):
            return [self._mixed_error(output) for output in outputs]
        if name in ("prod", "cumprod"):
            terms = math.prod(call.args[0].shape[dimension] for dimension in call.reduced_dimensions())
            return [sum_noise(self._dice, first, first.abs(), 4 * terms)]
        return [self._pointwise_error(call, first)]

    def _pointwise_error(self, call: Call, output: torch.Tensor) -> torch.Tensor:
        name, operand = call.name, call.args[0]
        size = _wide(output).abs()
        key = output
        if isinstance(operand, torch.Tensor) and operand.shape == output.shape:
            self._track_centring(call, output)
            key = output + 0.37 * operand  # values that only rounding has made equal are no tie
            if name in operators.SCALED_ARGUMENT:
                size += (size.clamp(min=1.0) if name in ("sin", "cos") else size) * operand.abs() / 4
        if name in ("add", "sub", "rsub"):
            # A kernel may distribute a factor over the difference. An exact zero stays: `x - x` is zero to anyone.
            size = torch.where(output == 0, size, size + abs(operand) / 2)
        elif name in operators.ABSOLUTE_ERROR:
            size += 1.0
        elif name in operators.GATED:
            size += operand.abs()
        size *= _POINTWISE * roundoff(output.dtype)
        if name in operators.FAST_TANH and output.dtype != torch.float64:
            size += _FAST_TANH * (output if name == "tanh" else operand).abs()
        return size.mul_(self._dice.by_value(key))

    def _track_centring(self, call: Call, output: torch.Tensor) -> None:
        operand, other = call.args[0], call.args[1] if len(call.args) > 1 else None
        if call.name == "sub" and isinstance(other, torch.Tensor) and other.numel() < operand.numel():
            self._centred[output] = operand
        elif operand in self._centred and (other is operand or (call.name == "pow" and _is_two(other))):
            self._squared[output] = self._centred[operand]

    def _sum_error(self, terms: torch.Tensor, dimensions: list[int]) -> torch.Tensor:
        terms = _wide(terms)
        total = terms.sum(dimensions)
        drift = measure_drift(self._dice, reduction_lanes(terms, dimensions))
        return sum_noise(self._dice, total, terms.abs().sum(dimensions), terms.numel() // total.numel(), drift)

    def _one_pass_errors(self, values: torch.Tensor, dimensions: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
        """Of `sum(x * x) - sum(x) * mean(x)`, and of `sum(x)`."""
        values = _wide(values)
        of_sum = self._sum_error(values, dimensions)
        return self._sum_error(values.square(), dimensions) - 2 * values.mean(dimensions) * of_sum, of_sum

    def _reduction_error(self, call: Call, output: torch.Tensor) -> torch.Tensor:
        terms, dimensions = call.args[0], call.reduced_dimensions()
        count = max(1, terms.numel() // output.numel()) if call.name == "mean" else 1
        if terms not in self._squared:
            return self._sum_error(terms, dimensions).reshape(output.shape) / count
        error, _ = self._one_pass_errors(self._squared[terms], dimensions)
        return torch.maximum(error.reshape(output.shape) / count, -output)

    def _variance_errors(self, call: Call, output: torch.Tensor) -> list[torch.Tensor]:
        count = call.args[0].numel() // output.numel()
        errors = self._one_pass_errors(call.args[0], call.reduced_dimensions())
        of_variance, of_mean = (error.reshape(output.shape) / count for error in errors)
        # A negative variance is not excused: a kernel that takes its root has a real fault.
        if call.name.startswith("std"):
            return [(_wide(output).square() + of_variance).clamp_(min=0.0).sqrt_() - output, of_mean]
        return [torch.maximum(of_variance, -output), of_mean]

    def _norm_error(self, call: Call, output: torch.Tensor) -> torch.Tensor:
        power = call.argument("ord", call.argument("p")) or 2
        if not math.isfinite(power):
            return torch.zeros_like(output)
        terms, dimensions = _wide(call.args[0]).abs().pow_(power), call.reduced_dimensions()
        return (self._sum_error(terms, dimensions) / terms.sum(dimensions)).reshape(output.shape) * output / power

    def _product_errors(self, call: Call, outputs: list[torch.Tensor]) -> list[torch.Tensor]:
        drift = 0.0
        if call.name in operators.PRODUCTS:
            left, right = call.args[operators.PRODUCTS[call.name] :][:2]
            counts: Sequence[int | torch.Tensor] = [left.shape[-1]]
            drift = measure_drift(self._dice, product_lanes(left, right))
        elif call.name == "convolution":
            counts = [call.args[1].numel() // outputs[0].shape[1]]
        else:
            counts = _inexact(call(lambda tensor: torch.ones_like(_wide(tensor))))
        magnitudes = _inexact(call(lambda tensor: _wide(tensor).abs()))
        errors = [sum_noise(self._dice, *parts, drift) for parts in zip(outputs, magnitudes, counts, strict=True)]
        if self._tf32 and outputs[0].dtype == torch.float32:
            rounded = _inexact(call(self._as_tf32))
            errors = [error + other - output for error, other, output in zip(errors, rounded, outputs, strict=True)]
        return errors

    def _as_tf32(self, operand: torch.Tensor) -> torch.Tensor:
        # Triton truncates, so all operands err towards zero together.
        return operand * (1 + _TF32 * (2 * self._dice.normal(operand) + 2 * self._dice.scalar()))

    def _gathered_error(self, call: Call, output: torch.Tensor) -> torch.Tensor:
        magnitude = _inexact(call(lambda tensor: _wide(tensor).abs()))[0]
        if call.name in operators.BLENDS:
            window = math.prod(call.argument("kernel_size") or [1])
            return sum_noise(self._dice, output, magnitude, max(window, call.args[0].numel() // output.numel()))
        drift = 0.0
        if call.name == "cumsum":
            drift = measure_drift(self._dice, reduction_lanes(call.args[0], call.reduced_dimensions()))
        counts = _inexact(call(lambda tensor: torch.ones_like(_wide(tensor))))[0]
        return sum_noise(self._dice, output, magnitude, counts, drift)

    def _mixed_error(self, output: torch.Tensor) -> torch.Tensor:
        size = _wide(output).abs()
        return self._dice.normal(output) * (size + size.mean()) * (_POINTWISE * roundoff(output.dtype))

    def _with_ties_shuffled(self, call: Call) -> Any:
        values, dimension = call.args[0], call.argument("dim", operators.UNSTABLE[call.name])
        if dimension is None or not values.dim() or call.argument("stable"):
            return call()
        order = self._dice.order(values.shape[dimension], values.device)
        chosen, indices = call(lambda tensor: tensor.index_select(dimension, order))
        return chosen, order[indices]


class _OnCopy:
    """An in-place operator that leaves its operand alone, so that it can be run more than once."""

    def __init__(self, function: Any) -> None:
        self._function, self._schema = function, function._schema

    def __call__(self, first: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        return self._function(first.clone(), *args, **kwargs)


@contextmanager
def unfused(model: torch.nn.Module) -> Iterator[None]:
    """Make attention and recurrent layers run as their parts, which the noise can get between."""
    with ExitStack() as stack:
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        stack.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        if any(isinstance(module, torch.nn.RNNBase) for module in model.modules()):
            for backend in (torch.backends.mkldnn, torch.backends.cudnn):
                stack.callback(setattr, backend, "enabled", backend.enabled)
                backend.enabled = False
        yield


def _inexact(tree: Any) -> list[torch.Tensor]:
    return [tensor for tensor in tensors(tree) if tensor.is_floating_point() or tensor.is_complex()]


def _is_opaque(tensor: torch.Tensor) -> bool:
    return tensor.layout != torch.strided or tensor.element_size() == 1


def _is_two(value: Any) -> bool:
    return isinstance(value, int | float) and value == 2


def _wide(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(working_dtype(tensor.dtype))
