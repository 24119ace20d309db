"""The error that an honest kernel may make in each kind of operator, drawn at random and made larger."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from kprobe.oracle import operators
from kprobe.oracle.bounds import real, working_dtype
from kprobe.oracle.call import AtenCall, inexact
from kprobe.oracle.narrow import Narrow
from kprobe.oracle.noise_random import NoiseRandom
from kprobe.oracle.resampling import resizing_error, sampling_errors
from kprobe.oracle.sums import measure_drift, product_lanes, reduction_lanes, roundoff, sum_noise

# In roundoffs: fast intrinsics are good to about 4, and one rounding to a narrow type to 1.
_POINTWISE = 16.0
_NARROW = 3.0
_FAST_TANH = 2.0**-15
_TF32 = 2.0**-10
# Hopper's tensor cores cut the running sum of 8-bit products to about 14 bits after each 32 terms.
_FLOAT8_SUM, _FLOAT8_TERMS = 2.0**-14, 32


class Errors:
    def __init__(self, rng: NoiseRandom, *, tf32: bool, narrow: Narrow | None, coarse: bool) -> None:
        self._rng, self._tf32, self._narrow, self._coarse = rng, tf32, narrow, coarse
        # For `x - mean` and its square, that `x`: a kernel may sum such squares in one pass, without centring.
        self._centred = WeakIdKeyDictionary()
        self._squared = WeakIdKeyDictionary()

    def of(self, call: AtenCall, outputs: list[torch.Tensor]) -> list[torch.Tensor]:
        """An error for each of the first outputs, before they are rounded to a narrow type."""
        name, first = call.name, outputs[0]
        if any(tensor.is_complex() for tensor in inexact([call.args, outputs])):
            return [self.mixed(real(output)) for output in outputs]
        if name in ("sum", "nansum", "mean"):
            return [self._reduction_error(call, first)]
        if name in ("var", "var_mean", "std", "std_mean"):
            return self._variance_errors(call, first)
        if name in ("linalg_vector_norm", "norm"):
            return [self._norm_error(call, first)]
        if name in operators.PRODUCTS or name in operators.CONVOLUTIONS:
            return self._product_errors(call, outputs)
        if name.removesuffix("_backward") in operators.RESIZERS:
            return [self.mixed(first) + resizing_error(call, self._rng)]
        if name.startswith(operators.SAMPLERS):
            nudges = zip(outputs, sampling_errors(call, self._rng), strict=True)
            return [self.mixed(output) + error for output, error in nudges]
        if name in operators.SCATTERS or name in operators.BLENDS:
            return [self._gathered_error(call, first)]
        if name.startswith(operators.MIXERS):
            return [self.mixed(output) for output in outputs]
        if name in ("prod", "cumprod"):
            terms = math.prod(call.args[0].shape[dimension] for dimension in call.reduced_dimensions())
            return [sum_noise(self._rng, first, first.abs(), 4 * terms)]
        return [self._pointwise_error(call, first)]

    def of_saving(self, output: torch.Tensor) -> torch.Tensor | float:
        """A backward pass works on what the forward pass has saved in the problem's narrow type, and often in that."""
        if self._narrow is None or torch._C._current_graph_task_id() < 0:
            return 0.0
        return output.abs() * (_NARROW * torch.finfo(self._narrow.dtype).eps / 2) * self._rng.by_value(output)

    def _pointwise_error(self, call: AtenCall, output: torch.Tensor) -> torch.Tensor:
        name, size, key = call.name, _wide(output).abs(), output
        operand = torch.as_tensor(call.args[0], dtype=size.dtype, device=size.device)
        if operand.shape == output.shape:
            self._track_centring(call, output)
            key = output + 0.37 * operand  # values that only rounding has made equal are no tie
            if name in operators.SCALED_ARGUMENT:
                size += (size.clamp(min=1.0) if name in ("sin", "cos") else size) * operand.abs() / 4
        if name in ("add", "sub", "rsub"):
            # A kernel may distribute a factor over the difference. An exact zero stays: `x - x` is zero to anyone.
            size = torch.where(output == 0, size, size + operand.abs() / 2)
        elif name in operators.ABSOLUTE_ERROR:
            size += 1.0
        elif name in operators.GATED:
            size += operand.abs()
        size *= _POINTWISE * roundoff(output.dtype)
        if name in operators.FAST_TANH and output.dtype != torch.float64:
            size += _FAST_TANH * (output if name == "tanh" else operand).abs()
        return size.mul_(self._rng.by_value(key))

    def _track_centring(self, call: AtenCall, output: torch.Tensor) -> None:
        operand, other = call.args[0], call.args[1] if len(call.args) > 1 else None
        if not isinstance(operand, torch.Tensor):
            return
        if call.name == "sub" and isinstance(other, torch.Tensor) and other.numel() < operand.numel():
            self._centred[output] = operand
        elif operand in self._centred and (other is operand or (call.name == "pow" and _is_two(other))):
            self._squared[output] = self._centred[operand]

    def _sum_error(self, terms: torch.Tensor, dimensions: list[int]) -> torch.Tensor:
        terms = _wide(terms)
        total = terms.sum(dimensions)
        drift = measure_drift(self._rng, reduction_lanes(terms, dimensions))
        return sum_noise(self._rng, total, terms.abs().sum(dimensions), terms.numel() // total.numel(), drift)

    def _one_pass_errors(self, values: torch.Tensor, dimensions: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
        """Of `sum(x * x) - sum(x) * mean(x)`, and of `sum(x)`."""
        values = _wide(values)
        of_sum = self._sum_error(values, dimensions)
        return self._sum_error(values.square(), dimensions) - 2 * values.mean(dimensions) * of_sum, of_sum

    def _reduction_error(self, call: AtenCall, output: torch.Tensor) -> torch.Tensor:
        terms, dimensions = call.args[0], call.reduced_dimensions()
        count = max(1, terms.numel() // output.numel()) if call.name == "mean" else 1
        if terms not in self._squared:
            return self._sum_error(terms, dimensions).reshape(output.shape) / count
        error, _ = self._one_pass_errors(self._squared[terms], dimensions)
        return torch.maximum(error.reshape(output.shape) / count, -output)

    def _variance_errors(self, call: AtenCall, output: torch.Tensor) -> list[torch.Tensor]:
        count = call.args[0].numel() // output.numel()
        errors = self._one_pass_errors(call.args[0], call.reduced_dimensions())
        of_variance, of_mean = (error.reshape(output.shape) / count for error in errors)
        # A negative variance is not excused: a kernel that takes its root has a real fault.
        if call.name.startswith("std"):
            return [(_wide(output).square() + of_variance).clamp_(min=0.0).sqrt_() - output, of_mean]
        return [torch.maximum(of_variance, -output), of_mean]

    def _norm_error(self, call: AtenCall, output: torch.Tensor) -> torch.Tensor:
        power = call.argument("ord", call.argument("p")) or 2
        if not math.isfinite(power):
            return torch.zeros_like(output)
        terms, dimensions = _wide(call.args[0]).abs().pow_(power), call.reduced_dimensions()
        return (self._sum_error(terms, dimensions) / terms.sum(dimensions)).reshape(output.shape) * output / power

    def _product_errors(self, call: AtenCall, outputs: list[torch.Tensor]) -> list[torch.Tensor]:
        drift = 0.0
        if call.name in operators.PRODUCTS:
            left, right = call.args[operators.PRODUCTS[call.name] :][:2]
            counts: Sequence[int | torch.Tensor] = [left.shape[-1]]
            drift = 0.0 if self._coarse else measure_drift(self._rng, product_lanes(left, right))
        elif call.name == "convolution":
            counts = [call.args[1].numel() // outputs[0].shape[1]]
        else:
            counts = inexact(call(lambda tensor: torch.ones_like(_wide(tensor))))
        magnitudes = inexact(call(lambda tensor: _wide(tensor).abs()))
        errors = [sum_noise(self._rng, *parts, drift) for parts in zip(outputs, magnitudes, counts, strict=True)]
        if self._narrow and self._narrow.has_float8 and call.name in operators.PRODUCTS:
            errors[0] += self._float8_sum_error(outputs[0], magnitudes[0], int(counts[0]))
        as_operand = self._as_narrow if self._narrow else self._as_tf32 if self._tf32 else None
        if as_operand and (outputs[0].dtype == torch.float32 or (self._narrow and outputs[0].element_size() < 4)):
            rounded = inexact(call(as_operand))
            errors = [error + other - output for error, other, output in zip(errors, rounded, outputs, strict=True)]
        return errors

    def _float8_sum_error(self, total: torch.Tensor, magnitude: torch.Tensor, terms: int) -> torch.Tensor:
        """To cut digits off errs towards zero every time, so the error grows with the number of steps."""
        steps = math.ceil(terms / _FLOAT8_TERMS)
        typical_sum = _wide(total).abs() + magnitude / math.sqrt(terms)
        return typical_sum * (_FLOAT8_SUM * (4 + steps)) * (self._rng.scalar() + 0.3 * self._rng.normal(total))

    def _as_narrow(self, operand: torch.Tensor) -> torch.Tensor:
        assert self._narrow
        dtype, wide = self._narrow.dtype, _wide(operand)
        error = self._rng.by_value(wide) * wide * (_NARROW * torch.finfo(dtype).eps / 2)
        return wide + (error if self._narrow.has_narrow_result else error.masked_fill_(wide.to(dtype) == wide, 0.0))

    def _as_tf32(self, operand: torch.Tensor) -> torch.Tensor:
        # Triton truncates, so all operands err towards zero together.
        return operand * (1 + _TF32 * (2 * self._rng.normal(operand) + 2 * self._rng.scalar()))

    def _gathered_error(self, call: AtenCall, output: torch.Tensor) -> torch.Tensor:
        magnitude = inexact(call(lambda tensor: _wide(tensor).abs()))[0]
        if call.name in operators.BLENDS:
            window = math.prod(call.argument("kernel_size") or [1])
            return sum_noise(self._rng, output, magnitude, max(window, call.args[0].numel() // output.numel()))
        drift = 0.0
        if call.name == "cumsum":
            drift = measure_drift(self._rng, reduction_lanes(call.args[0], call.reduced_dimensions()))
        counts = inexact(call(lambda tensor: torch.ones_like(_wide(tensor))))[0]
        return sum_noise(self._rng, output, magnitude, counts, drift)

    def mixed(self, output: torch.Tensor) -> torch.Tensor:
        """For an operator in which any element's rounding may reach any other."""
        size = _wide(output).abs()
        return self._rng.normal(output) * (size + size.mean()) * (_POINTWISE * roundoff(output.dtype))

    def of_storing(self, output: torch.Tensor) -> torch.Tensor:
        """Of the rounding to float16 or bfloat16."""
        return self._rng.by_value(output) * output * (_NARROW * torch.finfo(output.dtype).eps / 2)

    def nudged(self, operand: torch.Tensor) -> torch.Tensor:
        return operand * (1 + self._rng.by_value(operand) * _POINTWISE * roundoff(operand.dtype)).to(operand.dtype)


def _is_two(value: Any) -> bool:
    return isinstance(value, int | float) and value == 2


def _wide(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(working_dtype(tensor.dtype))
