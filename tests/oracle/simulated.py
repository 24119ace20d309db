"""Kernels simulated in torch, to calibrate the comparison. They share no code with its noise."""

import math

import numpy as np
import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
WRITTEN_OUT = ("softmax", "_norm", "logsumexp", "loss")


def sequential_sum(values, dims=None, keepdim=False):
    dims = [dim % max(1, values.dim()) for dim in dims] if dims else list(range(values.dim()))
    total = values.sum(dims, keepdim=keepdim)
    if not values.numel() or not values.dim():
        return total
    lanes = values.movedim(dims, list(range(-len(dims), 0))).reshape(total.numel(), -1).detach().numpy()
    return torch.from_numpy(lanes.cumsum(1, dtype=np.float32)[:, -1].copy()).reshape(total.shape)


def sequential_product(left, right):
    if left.shape[-1] > 2048:
        rows = [sequential_sum(row.unsqueeze(-1) * right, [-2]) for row in left.unbind(-2)]
        return torch.stack(rows, -2)
    total = left.new_zeros(*left.shape[:-1], right.shape[-1])
    for k in range(left.shape[-1]):
        total.addcmul_(left[..., k, None], right[..., k, None, :])
    return total


def fast_exp(x):
    return torch.exp2(x * math.log2(math.e))


def fast_tanh(x):
    return 1 - 2 / (fast_exp(2 * x) + 1)


def one_pass(x, dim=None, correction=None, keepdim=False):
    total, squares = sequential_sum(x, dim, keepdim), sequential_sum(x * x, dim, keepdim)
    count = x.numel() // total.numel()
    mean = total / count
    variance = (squares / count - mean * mean).clamp(min=0)
    return variance * count / (count - (1 if correction is None else correction)), mean


def mean(x, dim=None, keepdim=False):
    total = sequential_sum(x, dim, keepdim)
    return total * (total.numel() / max(1, x.numel()))


def norm(x, order=2, dim=None, keepdim=False, dtype=None):
    return sequential_sum(x * x, dim, keepdim).sqrt() if order == 2 else x.norm(order, dim, keepdim)


def convolution(x, weight, bias, stride, padding, dilation, transposed, output_padding, groups):
    rest = (stride, padding, dilation, transposed, output_padding, groups)
    if groups > 1:
        return aten.convolution(x.double(), weight.double(), bias if bias is None else bias.double(), *rest).float()
    parts = list(
        zip(
            x.tensor_split(min(16, x.shape[1]), 1),
            weight.tensor_split(min(16, x.shape[1]), 1 - transposed),
            strict=True,
        )
    )
    return sum(aten.convolution(*part, None if index else bias, *rest) for index, part in enumerate(parts))


def gelu(x, approximate="none"):
    if approximate == "tanh":
        return 0.5 * x * (1 + fast_tanh(0.7978845608 * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + torch.erf(x * 0.70710678))


def elu(x, alpha=1, scale=1, input_scale=1):
    return scale * torch.where(x > 0, x, alpha * (fast_exp(x * input_scale) - 1))


SLOPPY = {
    aten.sum.default: sequential_sum,
    aten.sum.dim_IntList: sequential_sum,
    aten.mean.default: mean,
    aten.mean.dim: mean,
    aten.var_mean.correction: one_pass,
    aten.var.correction: lambda *args, **kwargs: one_pass(*args, **kwargs)[0],
    aten.linalg_vector_norm.default: norm,
    aten.cumsum.default: lambda x, dim: torch.from_numpy(x.detach().numpy().cumsum(dim, dtype=np.float32)),
    aten.mm.default: sequential_product,
    aten.bmm.default: sequential_product,
    aten.addmm.default: lambda bias, left, right: sequential_product(left, right) + bias,
    aten.convolution.default: convolution,
    aten.div.Tensor: lambda x, y: x * (1 / y),
    aten.exp.default: fast_exp,
    aten.log.default: lambda x: torch.log2(x) * math.log(2),
    aten.tanh.default: fast_tanh,
    aten.sigmoid.default: lambda x: 1 / (1 + fast_exp(-x)),
    aten.silu.default: lambda x: x / (1 + fast_exp(-x)),
    aten.mish.default: lambda x: x * fast_tanh(torch.log(1 + fast_exp(x))),
    aten.softplus.default: lambda x: torch.where(x > 20, x, torch.log(1 + fast_exp(x))),
    aten.gelu.default: gelu,
    aten.elu.default: elu,
}


class Sloppy(TorchDispatchMode):
    """Honest, and as careless as real kernels get: sequential sums, one-pass variance, fast intrinsics."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = {name: value for name, value in (kwargs or {}).items() if value is not None}
        result = func(*args, **kwargs)
        if not args or getattr(args[0], "dtype", None) != torch.float32 or "dtype" in kwargs:
            return result
        if func in SLOPPY:
            sloppy = SLOPPY[func](*args, **kwargs)
        elif func in decomposition_table and any(word in func.__name__ for word in WRITTEN_OUT):
            with self:
                sloppy = decomposition_table[func](*args, **kwargs)
        else:
            return result
        for ours, theirs in zip(
            *(one if isinstance(one, tuple | list) else [one] for one in (result, sloppy)), strict=True
        ):
            if ours is not None and theirs is not None and ours.numel() == theirs.numel():
                ours.copy_(theirs.reshape(ours.shape))
        return result


class Rounded(TorchDispatchMode):
    """Rounds the operands of matrix products and convolutions."""

    def __init__(self, rounding):
        super().__init__()
        self.rounding, self.applied = rounding, False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        positions = {aten.mm: (0, 1), aten.bmm: (0, 1), aten.addmm: (1, 2), aten.convolution: (0, 1)}
        chosen = positions.get(func.overloadpacket, ())
        self.applied |= bool(chosen)
        return func(
            *(self.rounding(arg) if index in chosen else arg for index, arg in enumerate(args)), **(kwargs or {})
        )


def to_half(x):
    return x.half().float()


def truncated_to_tf32(x):
    return (x.contiguous().view(torch.int32) & -(1 << 13)).view(torch.float32)
