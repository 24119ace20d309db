"""A reference file, run at any sizes."""

import ast
import builtins
import inspect
import traceback
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from types import CodeType, ModuleType
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from kprobe.fuzz.ambient import CudaMeans, seeded
from kprobe.fuzz.expose import LOOKUP, expose_axes, globals_read
from kprobe.fuzz.instance import CONSTRUCTION_SEED, BrokenReferenceError
from kprobe.fuzz.meta_run import meta_run
from kprobe.fuzz.survey.arguments import other_setting
from kprobe.model.case import SETTING, Sizes
from kprobe.model.modules import Siblings
from kprobe.model.problem import Problem, Workload
from kprobe.project.library import text_of
from kprobe.wire.models import build_model

Namespace = dict[str, Any]
SizesKey = tuple[tuple[str, int], ...]

# Without allocating means: no tensor of more elements than this.
REAL_UP_TO = 1 << 21
# A workload's longer lists of sizes stay as they are: fitting that many axes to a budget takes minutes.
_MOST_LISTED_AXES = 4
_CHANGED_SETTING = "__kprobe_setting__"


def _import_for_real(name: str, *args: Any, **kwargs: Any) -> ModuleType:
    """A module is imported once, so its tensors must not be those of a run that allocates nothing."""
    with _disable_current_modes(), torch.inference_mode(False):
        return builtins.__import__(name, *args, **kwargs)


_BUILTINS = vars(builtins) | {"__import__": _import_for_real}


def key_of(sizes: Sizes) -> SizesKey:
    return tuple(sorted(sizes.items()))


def line_in(filename: str, error: BaseException | None) -> int | None:
    """The last line of that file on the way to the error."""
    frames = traceback.extract_tb(error.__traceback__ if error else None)
    return next((frame.lineno for frame in reversed(frames) if frame.filename == filename), None)


class Reference:
    def __init__(self, problem: Problem, workload: Workload) -> None:
        if problem.obstacle:
            raise BrokenReferenceError(problem.obstacle)
        module, self.names, self._values = problem.reference, problem.entry_points, workload.values
        self.filename, self.source = str(module.path), module.text
        helpers = map(text_of, problem.helpers)
        self.mentions_cuda = any("cuda" in text for text in (self.source, *helpers))
        Siblings(module.path.absolute().parent).install()
        makers, self._where = self.names.makers, workload.name and f" for the workload [{workload.name}]"
        self.integers: Sizes = {}
        """Every named integer that has been evaluated, with its declared value."""
        self._as_written: dict[str, Any] = {}
        self._real = lru_cache(4)(self._execute)
        self._outlined = lru_cache(256)(self._execute_without_allocating)
        try:
            self._code = self._compile(makers, exposes=problem.has_named_sizes)
            namespace = self.outline({})
        except (Exception, SystemExit) as error:
            raise self.broken("does not load", error) from error
        if missing := [name for name in (self.names.reference, *makers) if not callable(namespace.get(name))]:
            raise BrokenReferenceError(f"does not define {' or '.join(missing)}")
        self._read_by_constructors = globals_read(self.source, makers, in_forward=False)
        self._read_by_model = globals_read(self.source, makers, in_forward=True)

    def namespace(self, sizes: Sizes) -> Namespace:
        return self._real(key_of(sizes))

    def outline(self, sizes: Sizes) -> Namespace:
        """The module's globals, with its large tensors on the meta device."""
        return self._outlined(key_of(sizes))

    def on(self, device: str) -> AbstractContextManager[object]:
        return CudaMeans(device) if self.mentions_cuda else nullcontext()

    def inputs(self, namespace: Namespace, hook: str = "") -> list[Any]:
        """From the problem's own function, or from the one whose name goes on with `hook`."""
        maker = namespace[name := self.names.inputs + hook]
        parameters = inspect.signature(maker).parameters if self._values else {}
        takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        given = {key: value for key, value in self._values.items() if takes_all or key in parameters}
        inputs = maker(**{key: namespace[LOOKUP](key, value) for key, value in given.items()})
        if isinstance(inputs, list | tuple):
            return list(inputs)
        if self.names.init_inputs:
            raise TypeError(f"{name}() returns {type(inputs).__name__}, not a list of arguments")
        return [inputs]

    def init_inputs(self, namespace: Namespace) -> list[Any]:
        given = self._seeded_call(namespace[self.names.init_inputs]) if self.names.init_inputs else None
        changed = namespace[_CHANGED_SETTING]
        return [other_setting(each) if number == changed else each for number, each in enumerate(given or [], 1)]

    def construct(
        self, namespace: Namespace, seed: int = CONSTRUCTION_SEED, within: AbstractContextManager[object] | None = None
    ) -> torch.nn.Module:
        arguments = self.init_inputs(namespace)
        with seeded(seed), self.on("cpu"), within or nullcontext():
            return build_model(namespace, self.names.reference, self.names, arguments)

    def globals_at(self, sizes: Sizes, since: Sizes | None = None) -> dict[str, Any]:
        """The plain module-level values that differ from those at `since`, or else from those that the file gives."""
        before = self.outline(self._as_written if since is None else since)
        return {
            name: value
            for name, value in self.outline(sizes).items()
            if _is_plain(value) and not name.startswith("__") and value != before.get(name)
        }

    def touches_constructor(self, sizes: Sizes) -> bool:
        return self._reaches(self._read_by_constructors, sizes, {})

    def reaches_model(self, sizes: Sizes, *, since: Sizes) -> bool:
        return self._reaches(self._read_by_model, sizes, since)

    def _reaches(self, read: frozenset[str], sizes: Sizes, since: Sizes) -> bool:
        changed = {name.partition("[")[0] for name, _ in sizes.items() ^ since.items()}
        if read & {*changed, *self.globals_at(sizes, since)}:
            return True
        namespaces = [self.outline(sizes), self.outline(since)]
        with meta_run(REAL_UP_TO):
            now, before = (_spelling(self.init_inputs(namespace)) for namespace in namespaces)
        return bool(now != before)

    def broken(self, problem: str, error: BaseException) -> BrokenReferenceError:
        line = line_in(self.filename, error) or (error.lineno if isinstance(error, SyntaxError) else None)
        return BrokenReferenceError(f"{problem}{self._where}: {summary(error)}", line)

    def _compile(self, makers: tuple[str, ...], *, exposes: bool) -> CodeType:
        tree = ast.parse(self.source, self.filename)
        if exposes:
            expose_axes(tree, makers, self._values)
        return compile(tree, self.filename, "exec", dont_inherit=True)

    def _seeded_call(self, call: Callable[[], Any]) -> Any:
        with seeded(CONSTRUCTION_SEED), self.on("cpu"):
            return call()

    def _execute(self, key: SizesKey) -> Namespace:
        sizes = dict(key)

        def look_up(name: str, declared: Any) -> Any:
            given = self._values.get(name, declared)
            if name in self._values and isinstance(declared, Hashable) and given != declared:
                self._as_written.setdefault(name, declared)
            if name in sizes or type(given) is int:
                self.integers |= {name: given} if type(given) is int else {}
                return sizes.get(name, given)
            if name in self._values and type(given) is tuple and len(given) <= _MOST_LISTED_AXES:
                return tuple(look_up(f"{name}[{index}]", item) for index, item in enumerate(given))
            return given

        # Dataclasses look their module up by name, so it must be one that exists.
        namespace = {"__name__": __name__, "__file__": self.filename, LOOKUP: look_up, "__builtins__": _BUILTINS}
        namespace[_CHANGED_SETTING] = sizes.get(SETTING)
        self._seeded_call(lambda: exec(self._code, namespace))
        return namespace

    def _execute_without_allocating(self, key: SizesKey) -> Namespace:
        with meta_run(REAL_UP_TO):
            return self._execute(key)


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {next(iter(str(error).splitlines()), '')}".removesuffix(": ")


def _is_plain(value: object) -> bool:
    if type(value) is dict:
        return all(isinstance(key, str) and _is_plain(item) for key, item in value.items())
    if isinstance(value, tuple | list):
        return all(_is_plain(item) for item in value)
    return value is None or isinstance(value, int | float | str)


def _spelling(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.shape
    if isinstance(value, tuple | list):
        return [_spelling(item) for item in value]
    if isinstance(value, dict):
        return _spelling(list(value.items()))
    if _is_plain(value):
        return value
    return _spelling(vars(value)) if hasattr(value, "__dict__") and not callable(value) else None
