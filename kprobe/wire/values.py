"""Take a value apart into a plain tree and raw storages, and put it together again."""

from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from kprobe.wire.channel import ProtocolError
from kprobe.wire.tree import DType, Entries, Node, Scalar, SequenceNode, Tree, View

_DTYPES = {str(value): value for value in vars(torch).values() if isinstance(value, torch.dtype)}
_SEQUENCES: dict[str, Callable[[Any], Any]] = {"list": list, "tuple": tuple, "size": torch.Size}


class NotPlainError(Exception):
    """The value holds something other than tensors, numbers, strings and containers of them."""


def storage_bytes(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor's whole storage as uint8, gaps included."""
    return tensor.new_empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())


def storage_address(tensor: torch.Tensor) -> int | None:
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else None


def same_bytes(first: torch.Tensor, second: torch.Tensor) -> bool:
    words = len(first) // 8 * 8
    return torch.equal(first[:words].view(torch.int64), second[:words].view(torch.int64)) and (
        words == len(first) or torch.equal(first[words:], second[words:])
    )


def take_apart(value: Any, *, keep_layout: bool) -> tuple[Tree, list[torch.Tensor]]:
    """With `keep_layout`, strides, offsets, gaps and sharing survive; without it, only the elements cross."""
    storages: list[torch.Tensor] = []
    numbers: dict[int, int] = {}

    def view(tensor: torch.Tensor) -> View:
        tensor = tensor.detach().resolve_conj().resolve_neg()
        if tensor.layout != torch.strided or tensor.is_meta or tensor.is_quantized or tensor.is_nested:
            raise NotPlainError("a tensor that is not dense")
        if not keep_layout and not _fills_storage(tensor):
            tensor = tensor.clone(memory_format=torch.contiguous_format)
        number = numbers.setdefault(tensor.untyped_storage()._cdata, len(storages))
        if number == len(storages):
            storages.append(storage_bytes(tensor))
        return View(number, str(tensor.dtype), tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))

    root = _describe(value, view)
    return Tree(root, tuple(storage.numel() for storage in storages)), storages


def _fills_storage(tensor: torch.Tensor) -> bool:
    return tensor.is_contiguous() and tensor.nbytes == tensor.untyped_storage().nbytes()


def _describe(value: Any, view: Callable[[torch.Tensor], View]) -> Node:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, torch.Tensor):
        return view(value)
    if value is None or type(value) in (bool, int, float, str):
        return Scalar(value)
    if isinstance(value, torch.dtype):
        return DType(str(value))
    if isinstance(value, list | tuple):
        items = tuple(_describe(item, view) for item in value)
        if isinstance(value, torch.Size | list):
            return SequenceNode("list" if isinstance(value, list) else "size", items)
        return SequenceNode("tuple", items, tuple(getattr(value, "_fields", ())))
    if isinstance(value, Mapping) and all(type(key) in (bool, int, str) for key in value):
        return Entries(tuple((Scalar(key), _describe(item, view)) for key, item in value.items()))
    raise NotPlainError(f"a value of type `{type(value).__name__}`")


def put_together(tree: Tree, storages: Sequence[torch.Tensor]) -> Any:
    try:
        return _build(tree.root, storages)
    except (KeyError, IndexError, RuntimeError, TypeError, ValueError) as error:
        raise ProtocolError(f"a malformed value: {error}") from error


@lru_cache(64)
def _named_tuple(fields: tuple[str, ...]) -> Callable[[Any], Any]:
    return namedtuple("Fields", fields, rename=True)._make  # type: ignore[attr-defined, no-any-return]


def _build(node: Node, storages: Sequence[torch.Tensor]) -> Any:
    if isinstance(node, Scalar):
        return node.value
    if isinstance(node, DType):
        return _DTYPES[node.name]
    if isinstance(node, SequenceNode):
        make = _named_tuple(node.fields) if node.fields else _SEQUENCES[node.kind]
        return make(_build(item, storages) for item in node.items)
    if isinstance(node, Entries):
        return {key.value: _build(item, storages) for key, item in node.entries}
    storage, dtype = storages[node.storage], _DTYPES[node.dtype]
    reach = node.offset + 1 + sum((size - 1) * step for size, step in zip(node.shape, node.strides, strict=True))
    # `set_` would grow the storage to fit, to any size that the sender names.
    if 0 not in node.shape and reach * dtype.itemsize > storage.numel():
        raise ValueError("a tensor reaches past its storage")
    return storage.new_empty(0, dtype=dtype).set_(storage.untyped_storage(), node.offset, node.shape, node.strides)
