"""What a run wants to know of a candidate before it starts."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from kprobe.lint.checker import check, open_program
from kprobe.lint.program import Program
from kprobe.lint.rule import all_rules
from kprobe.model.extension import BuildRequest, Source
from kprobe.model.finding import Finding
from kprobe.model.verdict import Verdict, worst
from kprobe.source.cuda.facts import literal
from kprobe.source.python.builds import texts
from kprobe.source.python.values import Build, Table, is_known

_FLAGS = ("extra_cflags", "extra_cuda_cflags", "extra_ldflags")
_SWITCHES = ("with_cuda", "is_python_module", "with_pytorch_error_handling", "no_implicit_headers")
_WITHOUT_EFFECT = ("verbose", "build_directory", "keep_intermediates", "use_pch")
# The start of a halving loop counts a warp's or a block's threads, never a problem's elements.
_HALVING = r"=\s*\d+\s*;[^;(){}]*;\s*\w+\s*(?:>>=\s*1|/=\s*2)\s*\)"
_NUMBER = re.compile(rf"//[^\n]*|/\*.*?\*/|{_HALVING}|(?<![\w.])(\d[\w']*)(?![\w.])", re.DOTALL)
_INPUT_MAKERS = ("get_inputs", "get_init_inputs")


class Examination(Struct, frozen=True):
    findings: tuple[Finding, ...] = ()
    proven: Verdict | None = None
    """Set only by findings that are proof on their own."""
    builds: tuple[BuildRequest, ...] = ()
    """The calls of `load_inline` that will surely be made, and whose every argument is known."""
    integers: frozenset[int] = frozenset()
    """The integers written in its Python and CUDA, but for those that only make its own example inputs."""


def examine(path: Path, reference: Path | None, entry: str | None = None) -> Examination:
    """Check the file as a candidate, with every rule. It never raises for a bad file."""
    program = open_program(path, reference, entry, "candidate")
    checked = check(program, all_rules().values(), is_on_trial=True)
    proofs = [each.proves for each in checked if each.proves]
    return Examination(
        findings=tuple(each.finding for each in checked),
        proven=worst(proofs) if proofs else None,
        builds=tuple(filter(None, map(_request, program.trace.builds))),
        integers=frozenset(_integers(program)),
    )


def _request(build: Build) -> BuildRequest | None:
    arguments = {
        name: value for name, value in build.arguments.items() if value is not None and name not in _WITHOUT_EFFECT
    }
    context = build.site.context
    if not build.is_inline or not build.extension.is_complete or not context.is_certain or "name" not in arguments:
        return None
    functions = arguments.pop("functions", None)
    if isinstance(functions, Table) or not all(map(is_known, arguments.values())):
        return None
    lists = {name: texts(arguments.pop(name, None)) for name in ("cpp_sources", "cuda_sources", *_FLAGS)}
    switches = {name: bool(arguments.pop(name)) for name in _SWITCHES if name in arguments}
    if None in lists.values() or set(arguments) != {"name"}:
        return None
    strings = {name: tuple(map(str, value or ())) for name, value in lists.items()}
    return BuildRequest(
        name=str(arguments["name"]),
        sources=(
            *(Source("cpp", t) for t in strings["cpp_sources"]),
            *(Source("cuda", t) for t in strings["cuda_sources"]),
        ),
        functions=None if functions is None else {name: name for name in build.extension.listed or ()},
        extra_cflags=strings["extra_cflags"],
        extra_cuda_cflags=strings["extra_cuda_cflags"],
        extra_ldflags=strings["extra_ldflags"],
        **switches,  # type: ignore[arg-type]
    )


def _integers(program: Program) -> Iterator[int]:
    sources = [unit.written.text for unit in program.units]
    for statement in _own_statements(program.tree) if program.tree else ():
        remarks = {node.value for node in ast.walk(statement) if isinstance(node, ast.Expr)}
        for node in ast.walk(statement):
            if isinstance(node, ast.Constant) and type(node.value) is int:
                yield node.value
            elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in remarks:
                sources += [node.value] if re.search(r"[;{#]|-D", node.value) else []
    numbers = (literal(found[1][:40]) for text in sources for found in _NUMBER.finditer(text) if found[1])
    yield from (number for number in numbers if type(number) is int)


def _own_statements(tree: ast.Module) -> list[ast.stmt]:
    """All but the makers of inputs, a main block, and the globals that nothing else reads."""
    kept: list[ast.stmt] = []
    optional: dict[str, list[ast.stmt]] = {}
    for node in tree.body:
        targets = (
            node.targets if isinstance(node, ast.Assign) else [node.target] if isinstance(node, ast.AnnAssign) else []
        )
        names = [part.id for target in targets for part in ast.walk(target) if isinstance(part, ast.Name)]
        is_main = isinstance(node, ast.If) and any(
            getattr(part, "id", "") == "__name__" for part in ast.walk(node.test)
        )
        if names and not any(isinstance(part, ast.Call | ast.Attribute) for part in ast.walk(node)):
            for name in names:
                optional.setdefault(name, []).append(node)
        elif not is_main and getattr(node, "name", "") not in _INPUT_MAKERS:
            kept.append(node)
    for node in kept:
        own = {part.arg for part in ast.walk(node) if isinstance(part, ast.arg)}
        defaults = [d for part in ast.walk(node) if isinstance(part, ast.arguments) for d in part.defaults]
        for part in ast.walk(node):
            if isinstance(part, ast.Name) and (part.id not in own or part in defaults):
                kept += optional.pop(part.id, ())
    return kept
