"""A whole run in each format that other programs read."""

import json
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from kprobe.model.finding import Finding
from kprobe.model.result import Result, Run
from kprobe.model.store import encode
from kprobe.report.annotations import render_annotations
from kprobe.report.junit import render_junit
from kprobe.report.markdown import render_markdown
from kprobe.report.sarif import RuleInfo, render_sarif


def render_json(document: Struct) -> str:
    """In ASCII, so that no terminal, log or pipe can change it."""
    text = encode(document).decode()
    text = text if text.isascii() else json.dumps(json.loads(text), separators=(",", ":"))
    return text.replace("##[", "##\\u005b") + "\n"  # GitHub's runner obeys `##[command]` anywhere in a line


def render_run_sarif(findings: Iterable[Finding]) -> str:
    return render_sarif(findings, _static_rules())


def all_findings(results: Iterable[Result]) -> Iterator[Finding]:
    return (finding for result in results for finding in result.findings)


def _static_rules() -> dict[str, RuleInfo]:
    return {}


_RENDERERS: dict[str, Callable[[Run], str]] = {
    "json": render_json,
    "sarif": lambda run: render_run_sarif(all_findings(run.results)),
    "github": lambda run: render_annotations(all_findings(run.results)),
    "markdown": render_markdown,
    "junit": render_junit,
}
RUN_FORMATS = tuple(_RENDERERS)


def render_run(run: Run, format: str) -> str:
    """The run in one of `RUN_FORMATS`. Unless it is empty, the text ends with a newline."""
    return _RENDERERS[format](run)
