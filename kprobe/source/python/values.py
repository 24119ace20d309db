"""The values that names may have. Numbers, `None`, booleans and tuples stand for themselves."""

import ast
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

from kprobe.source.file import File
from kprobe.source.literal import Literal as StringLiteral
from kprobe.source.traced import Traced

if TYPE_CHECKING:
    from kprobe.source.cuda.extension import Extension
    from kprobe.source.python.trace import Site

Value = Any
Kind = Literal["", "tensor", "number", "block"]
"""Anything; a PyTorch tensor; a number; a value inside a Triton kernel that is known only when it runs."""

MISSING: Value = object()
"""Of a name that has not been bound."""
_MAX_OPTIONS = 8


class Mark:
    """Where data may have come from, as bits. They are plain integers, which are many times faster than flags."""

    FIRST_INPUT = 1
    SECOND_INPUT = 2
    WEIGHT = 4
    KERNEL = 8
    ENCODED = 16
    CALLER = 32
    """It tells who runs the file."""
    NOT_CALLER = 64
    """It does not, whatever went into it."""


class Data:
    """A value that is not known. What it was made from is."""

    __slots__ = (
        "bases",
        "dtype",
        "function",
        "is_blank",
        "kind",
        "label",
        "mark",
        "operator",
        "permuted",
        "shape",
        "sources",
    )

    def __init__(self, kind: Kind = "", sources: Sequence[Value] = (), bases: Sequence["Data"] = ()) -> None:
        self.kind = kind
        self.sources = sources
        self.bases = bases
        """Those whose memory it may share."""
        self.mark = 0
        self.operator: type | None = None
        """Of the arithmetic that made it from its two sources."""
        self.function = ""
        """The last name of the function or method of PyTorch that made it."""
        self.dtype: str | None = None
        self.shape: tuple[Value, ...] | None = None
        self.permuted: Site | None = None
        """Where it stopped being contiguous."""
        self.is_blank = False
        """Fresh from `torch.empty`."""
        self.label = ""
        """The name of the input or the attribute that it is."""

    def absorb(self, sources: Sequence[Value], mark: int = 0) -> int:
        """Note a write into it, and so into all that it may share memory with. Returns how many those are."""
        for data in (aliases := self.aliases()):
            data.sources = [sources, data.sources]
            data.mark |= mark
            data.is_blank = False
        return len(aliases)

    def aliases(self) -> list["Data"]:
        found, seen = [self], {self}
        for data in found:
            for base in data.bases:
                if base not in seen:  # also where it is listed twice, which would double the work at each step
                    seen.add(base)
                    found.append(base)
        return found


class OneOf(Data):
    """One of several values, by a condition that is not known."""

    __slots__ = ("options",)

    def __init__(self, options: list[Value]) -> None:
        datas = [option for option in options if isinstance(option, Data)]
        kinds = {kind_of(option) for option in options if option is not MISSING}
        super().__init__("block" if "block" in kinds else kinds.pop() if len(kinds) == 1 else "", options, datas)
        self.options = options
        if len(datas) == len(options):
            self.dtype = datas[0].dtype if all(data.dtype == datas[0].dtype for data in datas) else None
            self.shape = datas[0].shape if all(data.shape == datas[0].shape for data in datas) else None
            self.permuted = datas[0].permuted if all(data.permuted for data in datas) else None


class Foreign(Data):
    """An object of a library's class, such as `nn.Linear` or `torch.cuda.Stream`."""

    __slots__ = ("attributes", "type")

    def __init__(self, type: str, sources: Sequence[Value]) -> None:
        super().__init__("", sources)
        self.type = type
        self.attributes: dict[str, Value] = {}


class Text(str):
    """A string that knows where it was written."""

    origin: tuple[File, ast.expr] | Traced | None = None
    has_holes = False
    """Unknown numbers were formatted into it; each stands there as `HOLE`."""

    @classmethod
    def of(cls, traced: Traced, has_holes: bool = False) -> "Text":
        text = cls(traced.text)
        text.origin, text.has_holes = traced, has_holes
        return text


HOLE = "__kprobe_unknown"


def traced(text: str) -> Traced:
    origin = text.origin if isinstance(text, Text) else None
    if isinstance(origin, tuple):
        return Traced.of(str(text), StringLiteral(*origin))
    return origin or Traced(str(text))


class Items(list[Value]):
    """A list, a set or a container of layers."""

    is_open = False
    """Its length and order are not known: it holds any number of each of its items."""
    type = "list"

    @classmethod
    def of(cls, items: Iterable[Value], is_open: bool = False, type: str = "list") -> "Items":
        made = cls(items)
        made.is_open, made.type = is_open, type
        return made


class Table(dict[Value, Value]):
    is_open = False
    """It may lack some of these keys, and hold the same values under others."""
    has_attributes = False
    """Its keys are its attributes too, as those of `nn.ModuleDict` are."""


class Symbol(Struct, frozen=True, gc=False):
    """Something in a library, by its dotted name."""

    name: str


class Scope(Struct, eq=False):
    file: File
    parent: "Scope | None" = None
    names: dict[str, Value] = {}
    is_open: bool = False
    """A star import or `exec` may have bound anything."""

    @property
    def is_package(self) -> bool:
        return self.file.path.endswith(("/__init__.py", "\\__init__.py")) or self.file.path == "__init__.py"


class PyFunction(Struct, eq=False):
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    scope: Scope
    defaults: dict[str, Value]
    owner: "Class | None" = None
    style: str = ""
    """`staticmethod`, `classmethod` or `property`."""
    is_memoised: bool = False
    was_called: bool = False
    assigned: set[str] | None = None
    """The names that its body binds, once that has been asked."""

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "lambda")


class Class(Struct, eq=False):
    node: ast.ClassDef
    file: File
    bases: list[Value]
    attributes: dict[str, Value] = {}
    is_open: bool = False
    """A decorator or a metaclass may have changed it."""

    def lineage(self) -> list[Value]:
        """It and its ancestors, each before its bases."""
        found: list[Value] = [self]
        for ancestor in found:
            if isinstance(ancestor, Class):
                known = list(map(id, found))
                found += [base for base in ancestor.bases if id(base) not in known]
        return found

    def find(self, name: str, after: "Class | None" = None) -> Value:
        if after is None and name in self.attributes:
            return self.attributes[name]
        lineage = self.lineage()
        for ancestor in lineage[lineage.index(after) + 1 if after in lineage else 0 :]:
            if isinstance(ancestor, Class) and name in ancestor.attributes:
                return ancestor.attributes[name]
        return MISSING

    def foreign_bases(self) -> set[str]:
        bases = (base for base in self.lineage() if not isinstance(base, Class) or base.is_open)
        return {base.name if isinstance(base, Symbol) else "?" for base in bases} - {"builtins.object"}


class PyInstance(Struct, eq=False):
    type: Class
    attributes: dict[str, Value] = {}
    is_open: bool = False
    """It may have attributes that are not listed."""
    registered: set[str] = set()
    """The attributes that came from `register_buffer` and its like."""
    is_initialised: bool = False
    """Whether the constructor of its library base class was called."""


class Method(Struct, eq=False):
    """A function, or the name of a library's method, bound to its object."""

    function: PyFunction | str
    receiver: Value


class Super(Struct, eq=False):
    receiver: Value
    after: Class


class Partial(Struct, eq=False):
    callee: Value
    arguments: list[Value]
    keywords: dict[str, Value]


class Build(Struct, eq=False):
    """A call of `load_inline` or `load`, and the module that it returns."""

    site: "Site"
    is_inline: bool
    arguments: dict[str, Value]
    extension: "Extension"
    lent: list[Data] = []
    """Tensors that it may have kept from a call that only prepares, and so may read or write in any later one."""
    attributes: dict[str, Value] = {}


class Bound(Struct, eq=False):
    """A function of a built extension."""

    build: Build
    name: str


class Jit(Struct, eq=False):
    """A `triton.jit` function, with what `autotune` and `heuristics` wrapped around it supply."""

    function: PyFunction
    configs: tuple[Table, ...] = ()
    heuristics: tuple[str, ...] = ()
    is_open: bool = False
    """They may supply other arguments too."""
    grid: Value = MISSING


def kind_of(value: Value) -> Kind:
    kind = type(value)
    if kind is int or kind is float or kind is bool:
        return "number"
    return value.kind if isinstance(value, Data) else ""


def join(first: Value, second: Value) -> Value:
    """A value that may be either."""
    if first is second or (type(first) is type(second) and isinstance(first, _PLAIN) and first == second):
        return first
    if type(first) is tuple and type(second) is tuple and len(first) == len(second):
        return tuple(map(join, first, second))
    options = list(options_of(first))
    options += [new for new in options_of(second) if not any(new is old for old in options)]
    if len(options) > _MAX_OPTIONS:
        loose = [option for option in options if type(option) in (Data, int, float)]
        merged = OneOf(loose) if loose else Data()
        options = [Data(merged.kind, loose, merged.bases), *(o for o in options if type(o) not in (Data, int, float))]
    return OneOf(options)


_PLAIN = (int, float, str, Symbol)


def join_all(values: Iterable[Value]) -> Value:
    result = MISSING
    for value in values:
        result = value if result is MISSING else join(result, value)
    return Data() if result is MISSING else result


def options_of(value: Value) -> Sequence[Value]:
    return value.options if type(value) is OneOf else (value,)


def truth(value: Value) -> bool | None:
    """Whether it counts as true; none if that is not known."""
    if type(value) is OneOf:
        truths = {truth(option) for option in value.options}
        return truths.pop() if len(truths) == 1 else None
    if isinstance(value, Data):
        return True if type(value) is Foreign else None
    if isinstance(value, (Items, Table)):
        return None if value.is_open else bool(value)
    return None if isinstance(value, (Symbol, Method)) or value is MISSING else bool(value)


def is_known(value: Value) -> bool:
    """Whether it is plain data, all of it known."""
    if isinstance(value, Text):
        return not value.has_holes
    if isinstance(value, tuple | list):
        return not getattr(value, "is_open", False) and len(value) < 1000 and all(map(_is_known_item, value))
    return value is None or isinstance(value, int | float | str)


def _is_known_item(value: Value) -> bool:
    return not isinstance(value, list) and is_known(value)


def datas_in(values: Iterable[Value], depth: int = 2) -> list[Data]:
    """Those among the values, or in their lists, tuples and dicts, that may be tensors."""
    found = []
    for value in values:
        if isinstance(value, Data):
            found += [value] if value.kind != "number" else []
        elif depth and isinstance(value, tuple | list | dict):
            found += datas_in(value.values() if isinstance(value, dict) else value, depth - 1)
    return found
