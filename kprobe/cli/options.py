"""The options that every command which judges has in common."""

import functools
import math
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any, get_args

import click

from kprobe.model.config import load_config
from kprobe.model.errors import KprobeError
from kprobe.model.options import MOST_CASES, MOST_JOBS, MOST_SECONDS, Arch, Mode, Options, Policy, Precision

_DEFAULTS = Options()
_PATH = click.Path(path_type=Path)


class _Finite(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


_SECONDS = _Finite(0, MOST_SECONDS, min_open=True)
_option = functools.partial(click.option, show_default=True)
_OPTIONS = (
    _option("--reference", type=_PATH, metavar="FILE", help="The reference for every candidate."),
    _option("--references", type=_PATH, metavar="DIR", help="Where references are looked up by name."),
    _option("--entry", metavar="NAME", help="The candidate's class. `ModelNew`, or else `Model`."),
    _option("--fuzz", type=click.IntRange(0, MOST_CASES), default=_DEFAULTS.fuzz, metavar="N", help="Cases to try."),
    _option("--seed", type=int, default=_DEFAULTS.seed, metavar="N", help="The same seed gives the same cases."),
    _option(
        "--device",
        type=click.Choice(["auto", "cpu", "cuda"]),
        default=_DEFAULTS.device,
        help="`cpu` runs the CUDA source on the emulator.",
    ),
    _option("--arch", type=click.Choice(get_args(Arch)), help="Judge on the emulator, as this GPU."),
    _option("--timeout", type=_SECONDS, default=_DEFAULTS.timeout, metavar="SECONDS", help="For one call."),
    _option("--deadline", type=_SECONDS, default=_DEFAULTS.deadline, metavar="SECONDS", help="For one candidate."),
    _option("--strict", is_flag=True, help="Count `fragile` as a failure."),
    _option("--no-lint", "lint", flag_value=False, default=True, show_default=False, help="Skip the static checker."),
    _option("--jobs", type=click.IntRange(1, MOST_JOBS), metavar="N", help="Candidates at a time. One for each core."),
    _option("--out", type=_PATH, default="reports", metavar="DIR", help="For results, cases and the report."),
    _option("--backward", is_flag=True, help="Compare the gradients too."),
    _option("--atol", type=_Finite(0), metavar="X", help="A fixed absolute tolerance, in place of the derived one."),
    _option("--rtol", type=_Finite(0), metavar="X", help="A fixed relative tolerance, in place of the derived one."),
    _option("--mode", type=click.Choice(get_args(Mode)), help="Eval, unless the reference keeps batch statistics."),
    _option("--precision", type=click.Choice(get_args(Precision)), help="Cast inputs and weights to this type."),
    _option("--no-tf32", "allow_tf32", flag_value=False, default=True, show_default=False, help="Forbid TF32."),
    _option("--own-weights", is_flag=True, help="Reject a candidate that renames weights and draws them otherwise."),
    _option(
        "--policy",
        type=click.Choice(get_args(Policy)),
        default=_DEFAULTS.policy,
        help="What a candidate must replace: any operator; that, and not with a library alone; or all of them.",
    ),
    _option("--require-sandbox", is_flag=True, help="Refuse to run where a means of confinement is missing."),
    _option("--allow-unconfined", is_flag=True, help="Run candidates even where your files cannot be kept from them."),
    _option("--no-timing", "timing", flag_value=False, default=True, show_default=False, help="Do not time."),
    _option("--compile-baseline", is_flag=True, help="Time against torch.compile too."),
    _option("--warm-cache", "cold_cache", flag_value=False, default=True, show_default=False, help="Do not flush L2."),
)


def run_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command receives `options`, `reference`, `references` and `out`."""

    @functools.wraps(command)
    def with_options(**arguments: Any) -> Any:
        begin_judging()
        from kprobe.batch.admission import is_opted_out

        settings = {name: arguments.pop(name) for name in Options.__struct_fields__}
        settings["fuzz"] = max(1, settings["fuzz"])  # the problem's own input always runs
        arguments["references"] = arguments["references"] or load_config(Path.cwd()).references
        # A cluster's nodes see neither this environment nor this project's settings.
        settings["allow_unconfined"] = is_opted_out(Options(**settings))
        return command(options=Options(**settings), **arguments)

    for option in reversed(_OPTIONS):
        with_options = option(with_options)
    return with_options


def begin_judging() -> None:
    if not sys.platform.startswith("linux"):
        raise KprobeError("running candidates needs Linux: use WSL2 or a Linux container (`kprobe lint` works here).")
    signal.signal(signal.SIGTERM, _stop)


def _stop(number: int, frame: FrameType | None) -> None:
    """Unwinds as Ctrl-C does, so that every process ends and every finished result is kept."""
    raise SystemExit(128 + number)
