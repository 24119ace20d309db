"""Everything that is known of one file, for the rules to ask."""

import ast
import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path

from kprobe.source.cuda import tree
from kprobe.source.cuda.extension import Extension
from kprobe.source.file import File, Span
from kprobe.source.limits import TOO_DEEP, LimitError
from kprobe.source.python import builds
from kprobe.source.python.follow import Parsed, follow
from kprobe.source.python.trace import Launch, Trace
from kprobe.source.python.values import MISSING, Bound, Class, Function, Instance, Scope
from kprobe.source.syntax import TooDeep, parse_python
from kprobe.source.text import UnreadableError, read_text
from kprobe.source.traced import Traced

CUDA_SUFFIXES = (".cu", ".cuh", ".cpp")
_HEADER_SUFFIXES = (".cuh", ".h", ".hpp")
_KEYWORD = re.compile(r"(?:async\s+)?(?:def|class)\s+")
_NEVER_CANDIDATES = re.compile(r"setup|__init__|__main__|conftest|reference|test_.*|.*_test")
_ALWAYS_CANDIDATES = re.compile(r"candidate|level_\d+_problem_\d+_sample_\d+.*")


class Program:
    def __init__(self, file: File, reference: str | None = None, *, must_be_candidate: bool = False) -> None:
        """`reference` is the text of its reference."""
        self.file = file
        self.reference = _parse_reference(reference) if reference else None
        self.unreadable: str | None = None
        self.over_limit: str | None = None
        self.syntax_error: SyntaxError | None = None
        self.tree: ast.Module | None = None
        self.trace, self.globals = Trace(), Scope(file)
        self.extensions: list[Extension] = []
        self.failures: list[Exception] = []
        self._must_be_candidate = must_be_candidate
        try:
            self._read_cuda() if file.path.endswith((*CUDA_SUFFIXES, *_HEADER_SUFFIXES, ".cc")) else self._read_python()
        except LimitError as error:
            self.over_limit = str(error)
        except RecursionError:
            self.over_limit = TOO_DEEP
        except Exception as error:  # one bad file must not cost another its result
            self.failures.append(error)

    def _read_python(self) -> None:
        parsed = parse_python(self.file.text)
        if isinstance(parsed, TooDeep):
            raise LimitError(TOO_DEEP)
        if isinstance(parsed, SyntaxError):
            self.syntax_error = parsed
            return
        self.trace, self.globals = follow((self.file, parsed), self.reference)
        self.tree = parsed
        self.extensions = [build.extension for build in self.trace.builds]

    def _read_cuda(self) -> None:
        path = Path(self.file.path)
        is_cuda = path.suffix not in (".cpp", ".cc")
        source = Traced.of(self.file.text, self.file)
        unit = builds.read(source, [path.parent], is_cuda=is_cuda, headers=("cuda_runtime.h",) * is_cuda)
        unit.has_unknown_flags = True
        unit.is_doubtful |= path.suffix in _HEADER_SUFFIXES  # it may lean on what includes it
        self.extensions = [Extension([unit])]
        self.extensions[0].is_complete = False

    @cached_property
    def is_candidate(self) -> bool:
        """False for C++, a helper module, a reference or a `setup.py`."""
        if self._must_be_candidate or self.trace.model is not MISSING:
            return True
        path = Path(self.file.path)
        if self.tree is None:
            return not self.extensions
        if _NEVER_CANDIDATES.fullmatch(path.stem) or _ALWAYS_CANDIDATES.fullmatch(path.stem):
            return not _NEVER_CANDIDATES.fullmatch(path.stem)
        models = [name for name, value in self.globals.names.items() if _is_model(value, self.file)]
        has_kernels = bool(self.trace.builds or self.trace.kernels)
        if self.reference:
            looks_like_one = bool(models) or has_kernels or not self.tree.body
        else:
            looks_like_one = has_kernels and any("Model" in name for name in models)
        return looks_like_one and not _is_imported_by_a_sibling(path)

    @cached_property
    def reference_trace(self) -> Trace:
        return _follow_reference(self.reference) if self.reference else Trace()

    @property
    def was_followed(self) -> bool:
        """Whether `ModelNew` was constructed and called, and all that it may run was seen."""
        trace = self.trace
        return bool(trace.passes) and not trace.is_opaque and trace.passes[0].result is not MISSING

    @cached_property
    def forward_span(self) -> Span:
        """The name of `forward`, else of the class."""
        instance = self.trace.instance
        cls = instance.type if isinstance(instance, Instance) else self.trace.model
        if not isinstance(cls, Class):
            return Span(self.file, 0, 0)
        if self.reference and cls.file is self.reference[0]:  # as after `ModelNew = Model`
            names = (node for node in ast.walk(self.tree or cls.node) if isinstance(node, ast.Name))
            bindings = [self.file.span(node) for node in names if node.id == "ModelNew"]
            return max(bindings, key=lambda span: span.start, default=Span(self.file, 0, 0))
        forward = cls.attributes.get("forward")
        return name_span(
            cls.file, forward.node if isinstance(forward, Function) and forward.scope.file is cls.file else cls.node
        )

    @property
    def units(self) -> Iterator[tree.Unit]:
        return (unit for extension in self.extensions for unit in extension.units)

    @cached_property
    def bound_calls(self) -> list[tuple[Launch, tree.Function]]:
        """Each call from Python into one plain C++ function."""
        return [
            (launch, launch.entries[0])
            for launch in self.trace.launches
            if isinstance(launch.target, Bound) and len(launch.entries) == 1
            if not launch.entries[0].is_doubtful and launch.entries[0] not in launch.target.build.extension.registrars
        ]

    @cached_property
    def reached(self) -> dict[tree.Function, Extension]:
        """The C++ functions that `forward` may enter."""
        return {
            function: launch.target.build.extension
            for launch in self.trace.launches
            if isinstance(launch.target, Bound) and launch.call.site.context.phase == "forward"
            for entry in launch.entries
            for function in launch.target.build.extension.reached(entry)
        }


def name_span(file: File, node: ast.stmt | ast.Lambda) -> Span:
    """The name in a `def` or a `class`."""
    span, name = file.span(node), getattr(node, "name", "lambda")
    found = _KEYWORD.match(file.text, span.start)
    return Span(file, found.end(), found.end() + len(name)) if found else span


@lru_cache(maxsize=512)
def _parse_reference(text: str) -> Parsed | None:
    parsed = parse_python(text)
    return (File("<reference>", text), parsed) if isinstance(parsed, ast.Module) else None


@lru_cache(maxsize=64)
def _follow_reference(reference: Parsed) -> Trace:
    try:
        return follow(reference, None, "Model")[0]
    except (LimitError, RecursionError):
        return Trace()


def _is_model(value: object, file: File) -> bool:
    return isinstance(value, Class) and value.file is file and "torch.nn.Module" in value.foreign_bases()


def _is_imported_by_a_sibling(path: Path) -> bool:
    return path.stem in _imported_in(path.absolute().parent) or (path.parent / "__init__.py").exists()


@lru_cache(maxsize=16)
def _imported_in(folder: Path) -> set[str]:
    names: set[str] = set()
    for sibling in folder.glob("*.py"):
        try:
            lines = re.findall(
                r"(?m)^[ \t]*(?:from[ \t]+\.*\w+|(?:from[ \t]+\.[ \t]+)?import[ \t].*)", read_text(sibling)
            )
        except UnreadableError:
            continue
        names.update(re.findall(r"\w+", " ".join(lines)))
    return names
