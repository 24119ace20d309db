"""What a run wants to know of a candidate before it starts."""

import ast
import re
from pathlib import Path

from msgspec import Struct

from kprobe.model.extension import BuildRequest
from kprobe.model.finding import Finding
from kprobe.model.verdict import Verdict
from kprobe.source.syntax import parse_python
from kprobe.source.text import UnreadableError, read_text


class Examination(Struct, frozen=True):
    findings: tuple[Finding, ...] = ()
    proven: Verdict | None = None
    builds: tuple[BuildRequest, ...] = ()
    is_candidate: bool = True
    integers: frozenset[int] = frozenset()


def examine(path: Path, reference: Path | None) -> Examination:
    try:
        text = read_text(path)
    except UnreadableError as error:
        return Examination((Finding("KP001", "error", str(path), 1, 1, str(error)),), "broken")
    tree = parse_python(text)
    if isinstance(tree, SyntaxError):
        return Examination(
            (Finding("KP101", "error", str(path), tree.lineno or 1, tree.offset or 1, tree.msg),), "broken"
        )
    integers = frozenset(map(int, re.findall(r"\b\d{1,18}\b", text)))
    return Examination(is_candidate=isinstance(tree, ast.Module) and "ModelNew" in text, integers=integers)
