"""Triton IR as plain Python objects.

The bindings give the structure and the types. Attributes and source lines are only in the printed text.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import starmap
from typing import Any, NamedTuple

from kprobe.model.extension import Line, line_in
from kprobe.model.fault import Fault, FaultKind

_TENSOR = re.compile(r"tensor<((?:\d+x)*)(.*)>")
_POINTER = re.compile(r"!tt\.ptr<(.*?)(?:, \d+)?>")
_TRITONS_OWN = re.compile(r"/triton/(?:language|backends|tools)/")
_LOCATION = re.compile(r'#loc\d*|"((?:[^"\\]|\\.)*)":(\d+):\d+')


class FaultError(Exception):
    """Ends the launch."""

    def __init__(self, kind: FaultKind, message: str, line: Line | None = None) -> None:
        self.fault = Fault(kind, message, python_line=line)


class Type(NamedTuple):
    shape: tuple[int, ...]
    element: str
    """Such as `f32`, `i1` or `ptr`."""
    pointee: str = ""


class Value(NamedTuple):
    id: int
    type: Type


@dataclass(eq=False)
class IrBlock:
    arguments: list[Value]
    operations: list["Operation"] = field(default_factory=list)
    has_run: bool = False


@dataclass(eq=False)
class Operation:
    name: str
    operands: list[Value]
    results: list[Value]
    regions: list[list[IrBlock]]
    text: str = ""
    """What follows the name on its line."""
    line: Line | None = None
    lines: tuple[Line, ...] = ()
    """With those of the calls that it was inlined through."""
    dead: list[int] = field(default_factory=list)
    """The values that nothing needs after it."""
    function: Callable[..., Any] | None = None
    """What computes it, once the executor has looked that up."""

    def attribute(self, pattern: str) -> str:
        match = re.search(pattern, self.text)
        return match[1] if match else ""

    @property
    def axis(self) -> int:
        return int(self.attribute(r"axis = (\d+)"))

    @property
    def keyword(self) -> str:
        """The first word: a predicate, a grid axis, a kind of atomic."""
        return self.attribute(r"(\w+)")

    @property
    def symbol(self) -> str:
        return self.attribute(r'@("[^"]*"|[^(]+)\(')

    def walk(self) -> Iterator["Operation"]:
        yield self
        for region in self.regions:
            for block in region:
                for operation in block.operations:
                    yield from operation.walk()

    def unsupported(self, what: str) -> FaultError:
        return FaultError("unsupported", f"Triton's {what} cannot run without a GPU", self.line)


class Module:
    def __init__(self, root: Operation) -> None:
        self.functions = {function.symbol: function for function in root.regions[0][0].operations}
        self.entry = next(function for function in self.functions.values() if function.keyword == "public")
        self.operations = list(root.walk())
        self.used = {value.id for operation in self.operations for value in operation.operands}
        self.largest_block = 0
        """In elements; known once the executor has prepared every operation."""


def lines_in(text: str) -> set[Line]:
    """All that a module's printed text names, outside Triton's own library."""
    found = {(match[1], int(match[2])) for match in _LOCATION.finditer(text) if match[2]}
    return set(filter(None, starmap(_own_line, found)))


def _own_line(path: str, number: int) -> Line | None:
    return None if _TRITONS_OWN.search(path) else line_in(unescape(path), number)


def read_module(module: Any) -> Module:
    root = _structure(module)
    _attach_text(root, module.str())
    for function in root.regions[0][0].operations:
        _mark_deaths(function)
    return Module(root)


@cache
def _type(text: str) -> Type:
    shape: tuple[int, ...] = ()
    if tensor := _TENSOR.fullmatch(text):
        shape, text = tuple(map(int, tensor[1].split("x")[:-1])), tensor[2]
    pointer = _POINTER.fullmatch(text)
    return Type(shape, "ptr", pointer[1]) if pointer else Type(shape, text)


def _values(get: Callable[[int], Any], count: int) -> list[Value]:
    return [Value(value.id(), _type(str(value.get_type()))) for value in map(get, range(count))]


def _structure(module: Any) -> Operation:
    regions: dict[int, dict[int, IrBlock]] = defaultdict(dict)
    roots = []

    def visit(op: Any) -> None:  # children come before their parent
        operation = Operation(
            op.get_name(),
            _values(op.get_operand, op.get_num_operands()),
            _values(op.get_result, op.get_num_results()),
            [list(regions[op.get_region(index).id()].values()) for index in range(op.get_num_regions())],
        )
        if (block := op.get_block()) is None:
            roots.append(operation)
            return
        siblings = regions[block.get_parent().id()]
        if block.id() not in siblings:
            siblings[block.id()] = IrBlock(_values(block.get_argument, block.get_num_arguments()))
        siblings[block.id()].operations.append(operation)

    module.walk(visit)
    return roots[0]


def _attach_text(root: Operation, text: str) -> None:
    lines = [line.strip() for line in text.split("\n")]
    aliases = dict(line.split(" = ", 1) for line in lines if line.startswith("#loc"))

    @cache
    def lines_of(location: str) -> tuple[Line, ...]:
        """A call site lists the callee first, so the innermost comes first."""
        found: list[Line | None] = []
        for match in _LOCATION.finditer(location):
            found += lines_of(aliases[match[0]]) if match[2] is None else [_own_line(match[1], int(match[2]))]
        return tuple(filter(None, found))

    # The printer leaves out the terminators that go without saying.
    printed = [line for line in lines if line[:1] not in "#^}" and not line.startswith("scf.yield")]
    operations = [operation for operation in root.walk() if operation.name != "scf.yield"]
    for operation, line in zip(operations[1:], printed[1:], strict=True):
        operation.text = line[line.index(operation.name, line.find(" = ") if line[0] == "%" else 0) :]
        operation.text = operation.text.removeprefix(operation.name)
        operation.lines = lines_of(line.rpartition(" loc(")[2])
        operation.line = next(iter(operation.lines), None)


def unescape(text: str) -> str:
    """MLIR writes each byte outside ASCII as a backslash and two hexadecimal digits."""
    raw = re.sub(rb"\\([0-9A-F]{2})|\\(\\)", lambda match: match[2] or bytes.fromhex(match[1].decode()), text.encode())
    return raw.decode(errors="replace")


def _mark_deaths(function: Operation) -> None:
    """An unrolled kernel has thousands of values, each as large as a batch of programs."""
    for region in (region for parent in function.walk() for region in parent.regions):
        users: dict[int, list[tuple[IrBlock, Operation]]] = defaultdict(list)
        for block in region:
            for operation in block.operations:
                for value in (value for inner in operation.walk() for value in inner.operands):
                    users[value.id].append((block, operation))
        for block in region:
            for value in (value for operation in block.operations for value in operation.results):
                if users[value.id] and all(place is block for place, _ in users[value.id]):
                    users[value.id][-1][1].dead.append(value.id)
