"""`kprobe compare`: the gate, for two stored runs."""

import math
import sys
from pathlib import Path

import click
from msgspec import structs

from kprobe.cli.report import print_run
from kprobe.gate.stored import compare_runs
from kprobe.model.errors import KprobeError
from kprobe.model.result import Run
from kprobe.model.store import load_run
from kprobe.report import phrases
from kprobe.report.formats import RUN_FORMATS
from kprobe.report.printable import one_line


def _share(_context: click.Context, _parameter: click.Parameter, text: str) -> float:
    try:
        percent = float(text.strip().removesuffix("%"))
    except ValueError:
        percent = math.nan
    if not 0 <= percent < math.inf:
        raise click.BadParameter(f"{text!r} is not a percentage such as 5 or 2.5%.")
    return percent / 100


max_slowdown_option = click.option(
    "--max-slowdown",
    metavar="PERCENT",
    default="5%",
    show_default=True,
    callback=_share,
    help="Fail on a slow-down that is significantly over this.",
)


allow_unjudged_option = click.option(
    "--allow-unjudged", is_flag=True, help="Let a changed candidate pass that could not be judged."
)


@click.command("compare")
@click.argument("base", type=click.Path(path_type=Path))
@click.argument("head", type=click.Path(path_type=Path))
@max_slowdown_option
@allow_unjudged_option
@click.option("--strict", is_flag=True, help="Count `fragile` as a failure.")
@click.option("--output-format", type=click.Choice(("text", *RUN_FORMATS)), default="text", show_default=True)
def command(
    base: Path, head: Path, max_slowdown: float, allow_unjudged: bool, strict: bool, output_format: str
) -> None:
    """Fail if the stored run HEAD is worse than the stored run BASE.

    Each is a report folder (its latest run), a file in its `runs` folder, or the JSON of `kprobe run`.
    An unfinished run is refused.

    \b
    Example:
      kprobe compare reports/runs/000001.jsonl reports
    """
    before, after = _whole_run(base), _whole_run(head)
    if not after.results:
        raise KprobeError(f"{head} holds no result to compare.")
    comparison = compare_runs(
        before, after, label=str(base), max_slowdown=max_slowdown, strict=strict, allow_unjudged=allow_unjudged
    )
    print_run(structs.replace(after, comparison=comparison), output_format)
    if comparison.obstacle:
        raise KprobeError(one_line(comparison.obstacle))
    sys.exit(comparison.exit_status)


def _whole_run(path: Path) -> Run:
    """What a run never reached would pass for removed, or for new."""
    run = load_run(path)
    if run.unfinished:
        advice = f"{path} is {run.unfinished}. Complete it with `kprobe run --resume`."
        raise KprobeError("\n".join(map(one_line, [advice, *phrases.gaps(run)[1:]])))
    return run
