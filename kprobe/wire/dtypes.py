"""Types that PyTorch can store but hardly compute with."""

import torch

_PLAIN = frozenset(
    {torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}
    | {torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128}
)
_WIDER = {torch.uint16: torch.int32, torch.uint32: torch.int64, torch.complex32: torch.complex64}
_SAME_SIZE = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def is_float8(dtype: torch.dtype) -> bool:
    return str(dtype).startswith("torch.float8")


def is_computable(dtype: torch.dtype) -> bool:
    return dtype in _PLAIN


def computable(tensor: torch.Tensor) -> torch.Tensor:
    """The same values in a type that every operator takes; for a packed type, the same bits as integers."""
    if tensor.dtype in _PLAIN or tensor.is_quantized:
        return tensor
    if is_float8(tensor.dtype):
        return tensor.float()
    return tensor.to(_WIDER[tensor.dtype]) if tensor.dtype in _WIDER else tensor.view(_SAME_SIZE[tensor.element_size()])
