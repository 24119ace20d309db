"""Small candidates for the checker. They share one reference, and the names that `data/prelude.py` defines."""

import ast
import re
from pathlib import Path

import pytest

from kprobe.lint import lint_text
from kprobe.source.syntax import parse_python

DATA = Path(__file__).parent / "data"
REFERENCE = (DATA / "reference.py").read_text()
_PRELUDE = dict(re.findall(r"(?ms)^# (\w+)\n(.*?)(?=^# \w+\n|\Z)", (DATA / "prelude.py").read_text()))
_MODEL = "class ModelNew(nn.Module):\n"


def candidate(body):
    """The body with those parts of the prelude that it uses. A line `forward:` opens `ModelNew.forward`."""
    body = body.replace("\nforward:\n", f"\n{_MODEL}    def forward(self, x):\n")
    body = re.sub(r"\Aforward:\n", f"{_MODEL}    def forward(self, x):\n", body)
    for name, definition in reversed(_PRELUDE.items()):
        if line := _first_free_use(body, name):
            lines = body.splitlines(keepends=True)
            body = "".join([*lines[: line - 1], definition, *lines[line - 1 :]])
    return body


def _first_free_use(text, name):
    tree = parse_python(text) if name in text else None
    for statement in getattr(tree, "body", ()):
        uses = [node for node in ast.walk(statement) if getattr(node, "id", None) == name]
        if uses:
            is_bound = isinstance(uses[0].ctx, ast.Store) and not isinstance(statement, ast.AugAssign)
            return None if is_bound else min(n.lineno for n in (statement, *getattr(statement, "decorator_list", ())))
    return None


def lint(body, path="candidate.py"):
    findings = lint_text(candidate(body) if path.endswith(".py") else body, path, REFERENCE)
    assert not [finding for finding in findings if finding.rule == "KP003"]
    return findings


def codes(findings, severity="error"):
    return {finding.rule for finding in findings if finding.severity == severity}


def read_cases(name):
    """Each case begins with `=== what it shows`, and perhaps `: CODE ...`."""
    found = re.findall(r"(?ms)^=== ([^\n]*?)(?:: ((?:KP\d+ ?)+))?\n(.*?)(?=^=== |\Z)", (DATA / name).read_text())
    return [pytest.param(body, set(expected.split()), id=title) for title, expected, body in found]
