"""What following a file found out. Rules read this; nothing here says what is a fault."""

import ast
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct

from kprobe.model.problem import EntryPoints
from kprobe.source.cuda import tree
from kprobe.source.file import File, Span
from kprobe.source.python.values import MISSING, Bound, Build, Data, Jit, PyFunction, Value
from kprobe.source.traced import Traced

Phase = Literal["import", "init", "forward", "unreached"]
Node = ast.expr | ast.stmt
Place = tuple[str, int, int]
"""A file's path, a line and a column, which stay the same when the file is followed again."""


class Context(Struct, frozen=True):
    """The circumstances under which a piece of code runs."""

    file: File
    phase: Phase = "import"
    is_certain: bool = True
    """No unknown condition stands between the start and it."""
    is_vague: bool = False
    """It runs only to handle a failure, or on one of several values that may never meet it."""
    handler: ast.ExceptHandler | ast.With | None = None
    """What would swallow an exception here."""
    stream: Value = None
    thread: Value = None
    kernel: PyFunction | None = None
    """The Triton function that it stands in."""
    is_surely_launched: bool = True
    """That kernel's launch is certain."""
    in_loop: bool = False
    """Within a loop of that function which is not unrolled."""


class Site(Struct, frozen=True):
    node: Node
    context: Context
    is_local: bool = False
    """Of an unbound name: its own function assigns it somewhere."""

    @property
    def span(self) -> Span:
        return self.context.file.span(self.node)

    def span_of(self, node: Node | ast.keyword | ast.arg | ast.ExceptHandler) -> Span:
        return self.context.file.span(node)

    @property
    def is_decisive(self) -> bool:
        """Whether an exception here would end the run."""
        context = self.context
        return context.phase != "unreached" and not context.is_vague and context.handler is None


class PyCall(Struct, eq=False):
    site: Site
    callee: Value
    arguments: list[Value]
    keywords: dict[str, Value]
    is_open: bool = False
    """An unknown `*` or `**` gives it further arguments."""
    result: Value = None

    def argument(self, position: int, name: str, default: Value = None) -> Value:
        return self.arguments[position] if position < len(self.arguments) else self.keywords.get(name, default)

    def passing(self, *first: Value) -> "PyCall":
        """The same call with these arguments in front."""
        return PyCall(self.site, self.callee, [*first, *self.arguments], self.keywords, self.is_open)

    def node_of(self, key: int | str) -> ast.expr | None:
        """The expression that gives an argument, if the call spells it out."""
        node = self.site.node
        if not isinstance(node, ast.Call):
            return None
        if isinstance(key, str):
            return next((keyword.value for keyword in node.keywords if keyword.arg == key), None)
        is_plain = len(node.args) == len(self.arguments) and not any(type(a) is ast.Starred for a in node.args)
        return node.args[key] if is_plain and key < len(node.args) else None

    def span_of(self, key: int | str) -> Span:
        return self.site.span_of(self.node_of(key) or self.site.node)


class ArgumentMismatch(NamedTuple):
    """Arguments that do not fit the parameters."""

    call: PyCall
    function: PyFunction
    reason: str


class Access(NamedTuple):
    site: Site
    owner: Value
    name: str
    value: Value = None


class KernelRun(Struct, eq=False):
    """What the body of a Triton kernel does with its parameters."""

    parameters: dict[str, Value]
    writes: list[PyCall] = []
    loads: list[PyCall] = []
    written: set[str] = set()
    is_understood: bool = True


class Launch(NamedTuple):
    """A call that leaves Python: into an extension, or to launch a Triton kernel."""

    call: PyCall
    target: Bound | Jit
    position: int
    """How many library calls came before it."""
    blank: frozenset[int | str]
    """Its arguments that came fresh from `torch.empty`."""
    entries: tuple[tree.CudaFunction, ...] = ()
    run: KernelRun | None = None
    given: dict[str, Value] | None = None
    """The Triton kernel's arguments, by name."""
    runs_kernel: bool = True
    effect: Data | None = None
    """Among the sources of all that it writes or returns."""


class Pass(NamedTuple):
    """One call of the model."""

    inputs: list[Value]
    result: Value
    """Missing if it never returns."""
    returns: list[tuple[Site, Value]]
    launches: int
    """How many there were when it ended."""


class StaticTrace(Struct, eq=False, dict=True):
    names: EntryPoints = EntryPoints("", (), "")
    entry: str = ""
    """The name under which the class was looked for."""
    model: Value = MISSING
    instance: Value = MISSING
    is_reference: bool = False
    entry_calls: dict[str, PyCall] = {}
    """The judge's own calls, of the class and of the model, by the function that gives their arguments."""
    passes: list[Pass] = []
    builds: list[Build] = []
    kernels: list[PyFunction] = []
    launches: list[Launch] = []
    library_calls: list[tuple[str, PyCall]] = []
    """By dotted name; a method of a library's object by its name after a dot."""
    bad_calls: list[PyCall] = []
    """Of something that is not a function."""
    mismatches: list[ArgumentMismatch] = []
    unbound: list[Site] = []
    absent: list[Access] = []
    """Attributes that the candidate's own objects lack, or that only a table can confirm."""
    members: dict[tuple[str, str], list[Site]] = {}
    """Each attribute of a library's module or type that is read, with where."""
    probed: set[str] = set()
    """Attribute names that it tests for, or sets, before use."""
    stores: list[Access] = []
    """Into a library's modules and objects, and into the reference."""
    early_stores: list[Access] = []
    """Of layers and parameters into a model whose base class is not yet initialised."""
    foreign_supers: list[Access] = []
    """Calls of `super` with a class that the object does not derive from."""
    registered_twice: list[Access] = []
    unpackings: list[tuple[Site, int, int]] = []
    """With how many values there are, and for how many names."""
    bad_templates: list[tuple[Site, Traced]] = []
    """Calls of `str.format`, with the field that they cannot fill."""
    memoised: list[tuple[Site, Value]] = []
    """Calls of functions under `functools.cache`, with their results."""
    raises: list[Site] = []
    pruned: list[Site] = []
    """Conditions that are known, so that one branch never runs."""
    conditions: list[Value] = []
    """The unknown values that branches depend on."""
    forks: list[tuple[Site, Value]] = []
    """The unknown conditions of `if` statements and expressions, where neither side only raises."""
    caller_tests: dict[Place, Site] = {}
    """The conditions that depend on who runs the file."""
    frame_reads: list[Access] = []
    unsupported: list[tuple[Site, str]] = []
    """What Triton's compiler refuses."""
    weights: list[tuple[Site, Data]] = []
    foreign_modules: set[str] = set()
    """Imported packages that may hold or make kernels."""
    changes_dtypes: bool = False
    """It casts whole models or uses autocast, so the dtypes that were tracked may be wrong."""
    is_opaque: bool = False
    """Code that could not be followed may run kernels."""
    is_truncated: bool = False
    """Following it took too many steps, so absences prove nothing."""
    truncated_at: Span | None = None

    def calls(self, *names: str) -> list[PyCall]:
        return [call for name in names for call in self._calls_by_name.get(name, ())]

    @cached_property
    def _calls_by_name(self) -> dict[str, list[PyCall]]:
        found: dict[str, list[PyCall]] = {}
        for name, call in self.library_calls:
            found.setdefault(name, []).append(call)
        return found

    @property
    def unbound_in_forward(self) -> bool:
        """Whether `forward` uses a name that is not there, which may have been meant to be a kernel."""
        return any(site.context.phase == "forward" for site in self.unbound)

    @cached_property
    def forward_launches(self) -> list[Launch]:
        return [
            launch for launch in self.launches if launch.call.site.context.phase == "forward" and launch.runs_kernel
        ]
