"""What `run`, `replay` and `profile` share: results are shown and stored as they come."""

import sys
from collections.abc import Iterable
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kprobe.model.result import Result, Run
from kprobe.model.store import RunStore
from kprobe.model.verdict import is_accepted
from kprobe.report.formats import RUN_FORMATS, render_run
from kprobe.report.html import write_report
from kprobe.report.terminal import RunPrinter

if TYPE_CHECKING:
    from kprobe.batch import Session

output_format_option = click.option(
    "--output-format", type=click.Choice(["text", *RUN_FORMATS]), default="text", show_default=True
)


def new_run(session: "Session") -> Run:
    started = datetime.now(timezone.utc).isoformat(timespec="seconds")
    return Run(started=started, environment=session.environment, options=session.options)


def present(session: "Session", run: Run, results: Iterable[Result], total: int, out: Path, output_format: str) -> int:
    """Returns the exit status."""
    store = RunStore(out)
    store.begin(run)
    strict, status = session.options.strict, 0
    with RunPrinter(sys.stdout if output_format == "text" else None, total=total, strict=strict) as printer:
        printer.start(session.environment)
        session.on_status = printer.status
        try:
            for result in results:
                store.append(result)
                printer.add(result)
                status |= not is_accepted(result.verdict, strict=strict)
        finally:
            session.close()
            run = store.load()
            report = write_report(out, run)
        printer.finish(report)
    if output_format != "text":
        click.echo(render_run(run, output_format), nl=False)
    return status
