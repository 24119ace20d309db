"""Findings as SARIF 2.1.0, for code scanning."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from kprobe import __version__
from kprobe.model.finding import Finding
from kprobe.model.runtime_rules import RUNTIME_RULES
from kprobe.report.annotations import repository_path
from kprobe.report.printable import printable
from kprobe.report.text import remarks


class RuleInfo(NamedTuple):
    name: str
    summary: str


def render_sarif(findings: Iterable[Finding], rules: Mapping[str, RuleInfo], gaps: Sequence[str] = ()) -> str:
    """`rules` describes the static rules by code; those of a run are known here. `gaps` make it a failed run."""
    findings = list(findings)
    known = {code: RuleInfo(rule.name, rule.summary) for code, rule in RUNTIME_RULES.items()} | dict(rules)
    codes = sorted({finding.rule for finding in findings})
    driver = {"name": "kprobe", "version": __version__, "rules": [_rule(code, known.get(code)) for code in codes]}
    run: dict[str, Any] = {
        "tool": {"driver": driver},
        "columnKind": "unicodeCodePoints",
        "results": [_result(finding, codes.index(finding.rule)) for finding in findings],
    }
    if gaps:
        notices = [{"level": "error", "message": _message(gap)} for gap in gaps]
        run["invocations"] = [{"executionSuccessful": False, "toolExecutionNotifications": notices}]
    document = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    return json.dumps(document, indent=2) + "\n"


def _rule(code: str, info: RuleInfo | None) -> dict[str, Any]:
    if info is None:
        return {"id": code}
    return {
        "id": code,
        "name": info.name,
        "shortDescription": {"text": info.summary},
        "fullDescription": {"text": info.summary},
        "help": {"text": f"`kprobe rule {code}` explains this rule."},
    }


def _result(finding: Finding, rule_index: int) -> dict[str, Any]:
    region = {"startLine": max(finding.line, 1), "startColumn": max(finding.column, 1)}
    if finding.end_column is not None and finding.end_column > finding.column:
        region["endColumn"] = finding.end_column
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": _message("\n".join([finding.message, *remarks(finding)])),
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": _uri(finding.path)}, "region": region}}],
    }


def _message(text: str) -> dict[str, str]:
    return {"text": printable(text).replace("](", "]\\(")}  # `[text](target)` would be shown as a link


def _uri(path: str) -> str:
    located = repository_path(path)
    return Path(located).as_uri() if Path(located).is_absolute() else quote(os.fsencode(located))
