"""The self-contained HTML report."""

from html import escape
from pathlib import Path

from kprobe.model.result import Run
from kprobe.model.store import writing
from kprobe.report.markdown import render_markdown


def write_report(out: Path, run: Run) -> Path:
    """Write `out/index.html`."""
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
        (out / "index.html").write_text(f"<!doctype html><meta charset=utf-8><pre>{escape(render_markdown(run))}")
    return out / "index.html"
