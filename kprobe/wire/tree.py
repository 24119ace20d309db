"""The shape of a value without its bytes: what a message says before the storages follow."""

from typing import Literal, Union

from msgspec import Struct


class Scalar(Struct, frozen=True, tag=True, array_like=True):
    value: bool | int | float | str | None


class DType(Struct, frozen=True, tag=True, array_like=True):
    name: str


class View(Struct, frozen=True, tag=True, array_like=True):
    """A tensor, as a window on one of the storages."""

    storage: int
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int


class SequenceNode(Struct, frozen=True, tag=True, array_like=True):
    kind: Literal["list", "tuple", "size"]
    items: "tuple[Node, ...]"
    fields: tuple[str, ...] = ()
    """Of a named tuple."""


class Entries(Struct, frozen=True, tag=True, array_like=True):
    entries: "tuple[tuple[Scalar, Node], ...]"


Node = Union[Scalar, DType, View, SequenceNode, Entries]  # noqa: UP007


class Tree(Struct, frozen=True, array_like=True):
    root: Node
    storage_sizes: tuple[int, ...]
