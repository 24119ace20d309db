"""`kprobe run`"""

import itertools
import sys
from pathlib import Path

import click

from kprobe.cli.judging import new_run, output_format_option, present
from kprobe.cli.options import run_options
from kprobe.model.options import Options
from kprobe.model.store import RunStore


@click.command("run")
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[PATH]...")
@run_options
@click.option("--resume", is_flag=True, help="Keep the last run's results that still hold, and judge the rest.")
@output_format_option
def command(
    paths: tuple[Path, ...],
    options: Options,
    reference: Path | None,
    references: Path | None,
    out: Path,
    resume: bool,
    output_format: str,
) -> None:
    """Build, fuzz and time candidates.

    PATH is a file or a folder, `candidates/` by default.

    \b
    Example:
      kprobe run --fuzz 100
      kprobe run kernel.py --reference problem.py --device cpu
    """
    from kprobe.batch import Session
    from kprobe.batch.resume import still_valid
    from kprobe.batch.tasks import collect

    tasks = collect(paths, reference, references)
    with Session(options, out=out) as session:
        run = new_run(session)
        kept = still_valid(RunStore(out).previous(), run, tasks) if resume else {}
        judged = (result for _, result in session.judge([task for task in tasks if task.candidate not in kept]))
        status = present(session, run, itertools.chain(kept.values(), judged), len(tasks), out, output_format)
    sys.exit(status)
