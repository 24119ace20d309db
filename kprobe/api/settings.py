"""The options of `kprobe run`, as keyword arguments."""

import difflib
from collections.abc import Mapping
from typing import Literal, TypedDict

import msgspec

from kprobe.model.errors import KprobeError
from kprobe.model.options import MOST_CASES, MOST_JOBS, MOST_SECONDS, Arch, Mode, Options, Policy, Precision

_RANGES = {
    "fuzz": (0, MOST_CASES),
    "jobs": (1, MOST_JOBS),
    "timeout": (1e-3, MOST_SECONDS),
    "deadline": (1e-3, MOST_SECONDS),
    "atol": (0, 1e300),
    "rtol": (0, 1e300),
}


class Settings(TypedDict, total=False):
    """For type checkers. `Options` has the defaults."""

    fuzz: int
    seed: int
    device: Literal["auto", "cpu", "cuda"]
    arch: Arch | None
    timeout: float
    deadline: float
    strict: bool
    lint: bool
    jobs: int | None
    backward: bool
    atol: float | None
    rtol: float | None
    mode: Mode | None
    precision: Precision | None
    allow_tf32: bool
    own_weights: bool
    policy: Policy
    require_sandbox: bool
    allow_unconfined: bool
    timing: bool
    compile_baseline: bool
    cold_cache: bool
    entry: str | None


def to_options(settings: Mapping[str, object]) -> Options:
    known = Options.__struct_fields__
    if unknown := next((name for name in settings if name not in known), None):
        near = difflib.get_close_matches(unknown, known, 1)
        raise KprobeError(f"there is no option `{unknown}`: use {', '.join(near or known)}.")
    try:
        options = msgspec.convert(dict(settings), Options)
    except msgspec.ValidationError as error:
        cause, _, name = str(error).partition(" - at `$.")
        raise KprobeError(f"the option `{name} is not valid: {cause}.") from error
    for name, (low, high) in _RANGES.items():
        if (value := getattr(options, name)) is not None and not low <= value <= high:
            raise KprobeError(f"the option `{name}` must be from {low:g} to {high:g}, and is {value}.")
    return msgspec.structs.replace(options, fuzz=max(1, options.fuzz))  # the problem's own input always runs
