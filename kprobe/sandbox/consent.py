"""Whether the user lets a candidate run where it cannot be confined. Without that, confining fails closed."""

import os

VARIABLE = "KPROBE_ALLOW_UNCONFINED"
REMEDY = (
    f"to run candidates unconfined, pass --allow-unconfined, set {VARIABLE}=1, "
    "or put `allow-unconfined = true` in [tool.kprobe]"
)

_given = False


class UnconfinedError(Exception):
    """Says why the user's files cannot be kept from this process, which must then run nothing."""


def is_in_environment() -> bool:
    return os.environ.get(VARIABLE, "").strip().lower() in ("1", "true", "yes", "on")


def give() -> None:
    """For this process and the commands that it runs."""
    global _given
    _given = True


def is_given() -> bool:
    return _given or is_in_environment()
