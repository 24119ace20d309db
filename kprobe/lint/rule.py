"""What a rule is. Each lives in `rules/kpNNN_its_name.py`, with its documentation on top."""

import importlib
import sys
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kprobe.lint.program import Program
from kprobe.model.finding import Severity
from kprobe.model.verdict import Verdict
from kprobe.source.file import Span


class Edit(NamedTuple):
    span: Span
    text: str


class Violation(NamedTuple):
    span: Span | None
    """Without one, as for code that may not be compiled, nothing is reported."""
    message: str
    help: str | None = None
    is_sure: bool = True
    """If not, it is a warning and proves nothing."""
    fix: tuple[Edit, ...] = ()
    is_proof: bool = True
    """If not, a run may still contradict it, though its rule proves a verdict elsewhere."""


Check = Callable[[Program], Iterable[Violation]]


class Rule(NamedTuple):
    code: str
    name: str
    severity: Severity
    proves: Verdict | None
    documentation: str
    check: Check

    @property
    def summary(self) -> str:
        return self.documentation.partition("\n")[0]

    @property
    def is_cheat(self) -> bool:
        return self.code.startswith("KP5")


def rule(severity: Severity, *, proves: Verdict | None = None) -> Callable[[Check], Rule]:
    """Make a module's `check` a rule. `proves` is for faults that no build or run could contradict."""

    def make(check: Check) -> Rule:
        code, _, name = check.__module__.rpartition(".")[2].partition("_")
        documentation = (sys.modules[check.__module__].__doc__ or "").strip()
        return Rule(code.upper(), name.replace("_", "-"), severity, proves, documentation, check)

    return make


@cache
def all_rules() -> dict[str, Rule]:
    names = sorted(path.stem for path in (Path(__file__).parent / "rules").glob("kp*.py"))
    rules = [importlib.import_module(f"kprobe.lint.rules.{name}").check for name in names]
    return {found.code: found for found in rules}
