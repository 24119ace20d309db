"""The arithmetic of one PyTorch operator."""

import math
from typing import Any

import torch

from kprobe.wire.nested import tensors_in

aten = torch.ops.aten
# The position of the left factor, whose last dimension is summed over.
_PRODUCTS = {aten.mm: 0, aten.bmm: 0, aten.mv: 0, aten.dot: 0, aten.addmm: 1, aten.baddbmm: 1, aten.addmv: 1}
_FREE = (aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten._unsafe_view)
_GATHERS = (aten.embedding, aten.index, aten.index_select, aten.gather)


def samples_of(func: Any, args: Any) -> float:
    """Over how many values a batch, instance or group normalisation takes each of its statistics."""
    if func.overloadpacket is aten.native_batch_norm and args[5]:
        return float(args[0].numel() / args[0].shape[1])
    if func.overloadpacket is aten.native_group_norm:
        return float(args[0].numel() / args[0].shape[0] / args[6])
    return math.inf


def flops_of(func: Any, args: Any, result: Any) -> int:
    """Two for each multiply-add of a product or a convolution; otherwise one for each element touched."""
    operator = func.overloadpacket
    if operator in _FREE:
        return 0
    if operator in _PRODUCTS:
        return int(2 * result.numel() * args[_PRODUCTS[operator]].shape[-1])
    if operator is aten.convolution:
        source, weight, transposed = args[0], args[1], args[6]
        return int(2 * (source if transposed else result).numel() * math.prod(weight.shape[1:]))
    touched = tensors_in(result if operator in _GATHERS else [args, result])
    return max((tensor.numel() for tensor in touched), default=0)
