"""What `run`, `replay` and `profile` share: results are shown and stored as they come."""

import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Protocol, TextIO

import click

from kprobe.gate.git import Repository
from kprobe.model.errors import KprobeError
from kprobe.model.options import Options
from kprobe.model.progress import now
from kprobe.model.result import Environment, Result, Run
from kprobe.model.store import RunStore
from kprobe.model.verdict import is_accepted
from kprobe.report.formats import RUN_FORMATS, render_run
from kprobe.report.html import write_report
from kprobe.report.terminal import RunPrinter

output_format_option = click.option(
    "--output-format", type=click.Choice(["text", *RUN_FORMATS]), default="text", show_default=True
)


class Judges(Protocol):
    """A session on this machine, or a cluster."""

    options: Options
    environment: Environment
    on_status: Callable[[str], None]

    def close(self) -> None: ...


def new_run(session: Judges, planned: Iterable[str] = ()) -> Run:
    """`planned` has the `candidate` of each result that is to come."""
    commit = None
    with suppress(KprobeError):  # no git, or no repository
        commit = Repository(Path.cwd()).present_commit()
    environment, options = session.environment, session.options
    return Run(started=now(), environment=environment, options=options, commit=commit, planned=tuple(planned))


def present(
    session: Judges,
    run: Run,
    results: Iterable[Result],
    total: int,
    out: Path,
    output_format: str,
    stdout: TextIO | None = None,
) -> int:
    """Returns the exit status. `stdout` is for a session that redirects `sys.stdout` while it is open."""
    store = RunStore(out)
    store.begin(run)
    strict, status = session.options.strict, 0
    stream = (stdout or sys.stdout) if output_format == "text" else None
    with RunPrinter(stream, total=total, strict=strict) as printer:
        printer.start(session.environment)
        session.on_status = printer.status
        try:
            for result in results:
                store.append(result)
                printer.add(result)
                status |= not is_accepted(result.verdict, strict=strict)
            store.conclude()
        finally:
            session.close()
            run = store.load()
            report = write_report(out, run)
        printer.finish(report)
    if output_format != "text":
        click.echo(render_run(run, output_format), nl=False)
    return status
