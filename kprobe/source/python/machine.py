"""The state of following a file, and how the two sides of an unknown condition are tried and merged."""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from kprobe.source.file import File
from kprobe.source.limits import MAX_DEPTH, TOO_DEEP, LimitError
from kprobe.source.python.trace import Context, KernelRun, Node, Place, PyCall, Site, StaticTrace
from kprobe.source.python.values import MISSING, Build, Data, PyFunction, Scope, Value, join

MAX_STEPS = 60_000
"""Statements followed in one file, besides one for each of its characters."""
_FREE_ALIASES = 256
_ALIASES_FOR_A_STEP = 8

Handler = TypeVar("Handler", bound=Callable[..., Any])
Exit = str | None
"""How a block ends early: `return`, `raise`, `break` or `continue`."""

EXPRESSIONS: dict[type, Callable[["Machine", Any], Value]] = {}
STATEMENTS: dict[type, Callable[["Machine", Any], Exit]] = {}
CALLEES: dict[type, Callable[["Machine", Any, PyCall], Value]] = {}
LIBRARY: dict[str, Callable[["Machine", PyCall], Value]] = {}


def handles(table: dict[Any, Any], *keys: Any) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        table.update(dict.fromkeys(keys, handler))
        return handler

    return register


class OutOfStepsError(Exception):
    """Its argument is the span at which they ran out."""


class RaisedError(Exception):
    """The expression being followed always raises."""


class Frame(Struct, eq=False):
    scope: Scope
    function: PyFunction | None = None
    receiver: Value = None
    returns: list[tuple[Site, Value]] = []
    shared: dict[str, Scope] = {}
    """Where its `global` and `nonlocal` names live."""
    yields: list[Value] | None = None


_Journal = list[tuple[dict[Value, Value], Value, Value]]
_Changes = dict[tuple[int, Value], tuple[dict[Value, Value], Value]]


class Machine:
    def __init__(self, file: File, assumed: frozenset[Place] | None = None) -> None:
        self.trace = StaticTrace()
        self.main = Scope(file)
        self.reference: Scope | None = None
        self.context = Context(file)
        self.frame = Frame(self.main)
        self.stack: list[PyFunction] = []
        self.functions: list[PyFunction] = []
        self.modules: dict[str, Scope] = {}
        self.operators: dict[str, Value] = {}
        """Those that Python registered under `torch.ops`."""
        self.kernel_runs: dict[PyFunction, dict[str, KernelRun]] = {}
        self.kernel_run: KernelRun | None = None
        self.files: dict[str, Value] = {}
        """What the candidate would write, by path."""
        self.builds: dict[tuple[Node, str], Build] = {}
        self.escapes = 0
        self.counters: list[tuple[dict[Value, Value], Value]] = []
        self.keeps_state = False
        """Whether `forward` stores something that outlives it."""
        self.last_returns: list[tuple[Site, Value]] = []
        self.assumed = assumed
        """If given, the conditions on who runs the file that hold. All other such conditions then fail."""
        self.knows_its_caller = False
        self.frames: dict[Data, int] = {}
        """Python's frames, with how many of the file's own lie above each."""
        self.stacks: dict[Data, int | None] = {}
        """Lists of frames, with the index of the file's own."""
        self.steps = MAX_STEPS + len(file.text)
        self._depth = 0
        self._journal: _Journal | None = None

    def site(self, node: Node) -> Site:
        return Site(node, self.context)

    def evaluate(self, node: ast.expr) -> Value:
        return EXPRESSIONS[type(node)](self, node)

    def execute(self, body: Sequence[ast.stmt]) -> Exit:
        self.steps -= len(body)
        if self.steps < 0 and body:
            raise OutOfStepsError(self.context.file.span(body[0]))
        try:
            for node in body:
                if ending := STATEMENTS[type(node)](self, node):
                    return ending
        except RaisedError:
            return "raise"
        except LimitError as error:
            error.span = error.span or self.context.file.span(node)
            raise
        return None

    def call(self, callee: Value, call: PyCall) -> Value:
        return CALLEES.get(type(callee), CALLEES[object])(self, callee, call)

    def call_with(self, callee: Value, site: Site, *arguments: Value, is_open: bool = False) -> Value:
        """A call that the source does not spell out."""
        return self.call(callee, PyCall(site, callee, list(arguments), {}, is_open))

    def put(self, table: dict[Value, Value], key: Value, value: Value) -> None:
        """Every write to a scope, an object or a dict comes through here, so that a branch can be undone."""
        if self._journal is not None:
            self._journal.append((table, key, table.get(key, MISSING)))
        table[key] = value

    def write(self, data: Data, sources: Sequence[Value]) -> None:
        """A write into an unknown value. Its aliases can pile up in loops, so a great many of them cost steps."""
        self.steps -= max(0, data.absorb(sources) - _FREE_ALIASES) // _ALIASES_FOR_A_STEP

    def keep(self, table: dict[Value, Value], key: Value, value: Value) -> None:
        """A write that outlives the call."""
        if self.context.phase == "forward":
            self.keeps_state = True
            if type(value) in (int, float) and table.get(key) != value:
                self.counters.append((table, key))
        self.put(table, key, value)

    @contextmanager
    def under(self, **changes: Any) -> Iterator[None]:
        outer = self.context
        self.context = replace(outer, **changes)
        try:
            yield
        finally:
            self.context = outer

    @contextmanager
    def on_every_branch(self) -> Iterator[None]:
        """What is written meanwhile is not undone with the branch."""
        outer, self._journal = self._journal, None
        try:
            yield
        finally:
            self._journal = outer

    def either(self, first: Callable[[], Exit], second: Callable[[], Exit] | None = None) -> Exit:
        """Follow both from the same state, and go on from what either may leave."""
        outer = self.context
        uncertain = replace(outer, is_certain=False) if outer.is_certain else outer
        sides = [self._attempt(first, uncertain), self._attempt(second, uncertain) if second else (None, {})]
        endings = [ending for ending, _ in sides]
        self.context = uncertain if any(ending not in (None, "raise") for ending in endings) else outer
        own = self.frame.scope.names if self.frame.function else None
        for key, (table, _) in (sides[0][1] | sides[1][1]).items():
            gone = ("return", "raise") if table is own else ("raise",)
            before = table.get(key[1], MISSING)
            left = [changes[key][1] if key in changes else before for ending, changes in sides if ending not in gone]
            if left:
                self.put(table, key[1], join(left[0], left[-1]))
        if not all(endings):
            return None
        return next(ending for ending in ("continue", "break", "return", "raise") if ending in endings)

    def maybe(self, action: Callable[[], Value]) -> Value:
        """The value of something that may not be evaluated; missing if it always raises."""
        results = [MISSING]
        self.either(lambda: results.append(action()))
        return results[-1]

    def _attempt(self, action: Callable[[], Exit], context: Context) -> tuple[Exit, _Changes]:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise LimitError(TOO_DEEP)
        outer = self._journal
        journal: _Journal = []
        self._journal, self.context = journal, context
        try:
            ending = action()
        except RaisedError:
            ending = "raise"
        finally:
            self._journal = outer
            self._depth -= 1
        changes = {(id(table), key): (table, table.get(key, MISSING)) for table, key, _ in journal}
        for table, key, old in reversed(journal):
            if old is MISSING:
                table.pop(key, None)
            else:
                table[key] = old
        return ending, changes
