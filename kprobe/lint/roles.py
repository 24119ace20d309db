"""Tell a candidate from a reference, a helper module and a `setup.py`."""

import ast
import re
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from kprobe.formats.kernelbench import ENTRY_POINTS
from kprobe.source.python.definitions import KERNEL_LANGUAGES
from kprobe.source.python.values import MISSING, Class
from kprobe.source.text import UnreadableError, read_text

if TYPE_CHECKING:
    from kprobe.lint.program import Program

Role = Literal["found", "named", "candidate", "reference"]
"""How a file came to be read: in a folder, by its name, or as what it is known to be."""

_NEVER_CANDIDATES = re.compile(r"setup|__init__|__main__|conftest|reference|test_.*|.*_test")
_ALWAYS_CANDIDATES = re.compile(r"candidate|level_\d+_problem_\d+_sample_\d+.*")


def role_of(path: Path, reference: Path | None, references: Path | None, *, is_named: bool) -> Role:
    """`reference` and `references` are the file and the folder that the user named."""
    place = path.resolve() if reference or references else path
    is_listed = path.absolute().parent.name == "references" or (
        references is not None and place.is_relative_to(references.resolve()) and "candidates" not in place.parts[-3:]
    )
    if is_listed or (reference is not None and place == reference.resolve()):
        return "reference"
    return "named" if is_named else "found"


def is_candidate(program: "Program", role: Role) -> bool:
    trace, path = program.trace, Path(program.file.path)
    has_model = trace.model is not MISSING
    if (
        role == "candidate"
        or ENTRY_POINTS.candidates[0] in program.globals.names
        or (has_model and trace.entry != ENTRY_POINTS.reference)
    ):
        return True
    if program.tree is None:
        return not program.extensions
    if role == "reference" or _NEVER_CANDIDATES.fullmatch(path.stem):
        return False
    if _ALWAYS_CANDIDATES.fullmatch(path.stem):
        return True
    models = [name for name, value in program.globals.names.items() if _is_model(value, program)]
    has_kernels = bool(trace.builds or trace.kernels)
    if ENTRY_POINTS.reference in models:  # which is also the name of every reference's class
        if has_kernels or _makes_kernels_otherwise(program):
            return program.reference is not None or not (path.parent / "__init__.py").exists()
        if role == "found" and ENTRY_POINTS.inputs in program.globals.names:
            return False
    if program.reference:
        places = [*(build.site.context.file for build in trace.builds), *(k.scope.file for k in trace.kernels)]
        looks_like_one = bool(models) or program.file in places or not program.tree.body
    else:
        looks_like_one = has_kernels and any("Model" in name for name in models)
    return looks_like_one and not _is_imported_by_a_sibling(path)


def _makes_kernels_otherwise(program: "Program") -> bool:
    strings = (node.value for node in ast.walk(program.tree) if isinstance(node, ast.Constant)) if program.tree else ()
    has_source = any(isinstance(text, str) and "__global__" in text for text in strings)
    return has_source or not KERNEL_LANGUAGES.isdisjoint(program.trace.foreign_modules)


def _is_model(value: object, program: "Program") -> bool:
    return isinstance(value, Class) and value.file is program.file and "torch.nn.Module" in value.foreign_bases()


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
