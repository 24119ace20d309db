"""The model of one translation unit. Offsets point into its preprocessed text."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from kprobe.source.cuda.preprocess import Preprocessed
from kprobe.source.file import Span
from kprobe.source.traced import Traced

Kind = Literal["name", "number", "string", "member", "call", "index", "unary", "binary", "assign", "cast", "other"]
_TEMPLATE_LIBRARIES = ("cutlass/", "cute/", "cudnn_frontend", "cublasdx", "cufftdx", "flashinfer/", "kittens")
_LIBRARY_FOLDERS = ("torch/", "ATen/", "c10/", "cuda", "pybind11/")
Space = Literal["host", "device", "both", "global"]


class Expr(Struct, eq=False):
    """`text` is the name, literal, member, operator or cast's type. A call's first operand is what it calls."""

    kind: Kind
    text: str
    start: int
    end: int
    operands: Sequence["Expr"] = ()
    variable: "Variable | None" = None
    template: str = ""

    def walk(self) -> Iterator["Expr"]:
        pending = [self]
        while pending:
            expression = pending.pop()
            yield expression
            pending += expression.operands

    @property
    def method(self) -> str | None:
        """For `x.f(...)`, `f`."""
        return self.operands[0].text if self.kind == "call" and self.operands[0].kind == "member" else None

    @property
    def receiver(self) -> "Expr":
        """For `x.f(...)`, `x`."""
        return self.operands[0].operands[0]

    @property
    def function(self) -> str | None:
        """For `a::f(...)`, `a::f`."""
        return self.operands[0].text if self.kind == "call" and self.operands[0].kind == "name" else None


class Variable(Struct, eq=False):
    """Anything with a declared name: also a type or a function, which has no `type`."""

    name: str
    start: int
    type: str = ""
    qualifiers: Sequence[str] = ()
    """The words before its name other than the type, such as `const`, `static` and `__shared__`."""
    pointers: int = 0
    is_array: bool = False
    is_reference: bool = False
    is_parameter: bool = False
    has_default: bool = False
    values: list[Expr] = []
    """Its initialiser, and all that is assigned to it."""
    changes: bool = False
    sizes: Sequence[Expr] = ()
    """Of an array."""

    @property
    def is_pointer(self) -> bool:
        return self.pointers > 0 or self.is_array

    @property
    def is_tensor(self) -> bool:
        return self.type in ("torch::Tensor", "at::Tensor", "Tensor") and not self.is_pointer

    @property
    def is_scalar(self) -> bool:
        return self.type in SCALARS and not self.is_pointer


INTEGERS = frozenset(
    {"int", "long", "long long", "long int", "unsigned", "unsigned int", "unsigned long", "unsigned long long", "short"}
    | {"size_t", "int32_t", "int64_t", "uint32_t", "uint64_t"}
)
SCALARS = INTEGERS | {"float", "double", "bool"}


class Guard(NamedTuple):
    """A condition that holds, or fails, wherever the statement under it runs."""

    condition: Expr
    holds: bool
    is_loop: bool


Guards = tuple[Guard, ...]


class CudaCall(NamedTuple):
    expression: Expr
    name: str
    """Without namespaces; empty for a method, a lambda or a pointer."""
    launch: Sequence[Expr] | None
    """What stands between `<<<` and `>>>`."""
    guards: Guards
    is_used: bool
    in_lambda: bool

    @property
    def arguments(self) -> Sequence[Expr]:
        return self.expression.operands[1:]


class Store(NamedTuple):
    target: Expr
    operator: str
    value: Expr | None
    guards: Guards


class Return(NamedTuple):
    value: Expr | None
    start: int
    guards: Guards


class CudaFunction(Struct, eq=False):
    name: str
    start: int
    unit: "Unit"
    space: Space = "host"
    result: str = ""
    qualifiers: Sequence[str] = ()
    parameters: list[Variable] = []
    head: tuple[int, int] = (0, 0)
    """From its first word to the end of its parameters."""
    namespace: str = ""
    is_defined: bool = False
    is_template: bool = False
    is_variadic: bool = False
    is_member: bool = False
    is_doubtful: bool = False
    """The parser did not understand all of it, so its facts may be wrong."""
    has_assembly: bool = False
    varies: bool = False
    """Another machine may compile other code for it, so it may do more than was read."""
    variables: list[Variable] = []
    calls: list[CudaCall] = []
    stores: list[Store] = []
    returns: list[Return] = []
    mentions: list[Expr] = []
    """Each name in its body."""
    conditions: list[Expr] = []
    accesses: list[Expr] = []
    """Each indexing, each member, and each comparison with a null pointer."""
    recast: list[Expr] = []
    """What is cast to a type without `const`."""
    redeclared: list[Variable] = []

    @property
    def span(self) -> Span | None:
        return self.unit.span(Variable(self.name, self.start))

    @property
    def qualifiers_unknown(self) -> bool:
        """Whether a macro of a library stands before it, which may say where it runs."""
        return any(word.isupper() for word in self.qualifiers)

    def accepts(self, count: int) -> bool:
        required = sum(not parameter.has_default for parameter in self.parameters)
        return self.is_variadic or required <= count <= len(self.parameters)


class Use(NamedTuple):
    """A name that nothing in the unit has declared where it stands."""

    name: Expr
    function: CudaFunction
    role: Literal["value", "call", "type"]


class Unit(Struct, eq=False):
    written: Traced
    preprocessed: Preprocessed
    is_cuda: bool
    implicit_headers: tuple[str, ...]
    is_doubtful: bool = False
    """Some of its top level is unknown or not understood, and may declare anything."""
    has_unknown_flags: bool = False
    """They may define macros."""
    has_forced_headers: bool = False
    unparsed_at: int | None = None
    """Where the parser first met text that it did not understand."""
    functions: list[CudaFunction] = []
    named: dict[str, list[CudaFunction]] = {}
    undeclared: list[Use] = []
    declared: set[str] = set()
    aliases: dict[str, str] = {}
    """Of types and namespaces."""
    opened: list[str] = []
    """By `using namespace`."""

    @property
    def source(self) -> Traced:
        return self.preprocessed.source

    @property
    def has_syntax_errors(self) -> bool:
        return self.unparsed_at is not None

    @property
    def is_sound(self) -> bool:
        """Whether what it lacks is really missing."""
        return not self.is_doubtful and not self.preprocessed.faults

    @property
    def opened_foreign(self) -> bool:
        """Whether `using namespace` has made a library's names visible."""
        return any(name not in self.declared for name in self.opened)

    @property
    def has_own_headers(self) -> bool:
        """Whether it includes a header of its project that was not found."""
        return any(i.is_quoted and not i.header.startswith(_LIBRARY_FOLDERS) for i in self.preprocessed.includes)

    @property
    def has_template_library(self) -> bool:
        """Whether it includes a library whose objects launch kernels, under names that cannot be listed."""
        return any(i.header.startswith(_TEMPLATE_LIBRARIES) for i in self.preprocessed.includes)

    def text(self, expression: Expr) -> str:
        return " ".join(self.source.text[expression.start : expression.end].split())

    def span(self, place: Expr | Variable) -> Span | None:
        """None where the code is not certain to be compiled."""
        if self.preprocessed.is_doubtful_at(place.start):
            return None
        return self.source.span(place.start, place.end if isinstance(place, Expr) else place.start + len(place.name))
