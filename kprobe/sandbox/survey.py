"""What this machine offers, found by trying it."""

import functools
import os
import sys
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from kprobe.sandbox import confinement, fallback, landlock, runner
from kprobe.sandbox.paths import system_paths
from kprobe.sandbox.policy import Policy


class Protection(NamedTuple):
    means: str
    """What keeps a candidate from the user's files. Empty if nothing does."""
    lacks: Sequence[str]
    """A sentence for each thing that is missing."""
    obstacle: str
    """Why a candidate would count as unconfined. Empty if it would not."""


def protection(*readable: str) -> Protection:
    """For a process that needs these paths beside the system's."""
    if landlock.version():
        return Protection(*confinement.with_landlock())
    return _rehearsed((*system_paths(), *readable))


@functools.lru_cache(4)
def _rehearsed(readable: tuple[str, ...]) -> Protection:
    with tempfile.TemporaryDirectory(prefix="kprobe-sandbox-") as scratch:
        return Protection(*runner.rehearse(Policy(readable, (scratch,))))


def runs_as_stranger() -> bool:
    """Whether what a confined process reads must be open to every user."""
    return sys.platform == "linux" and os.getuid() == 0 and protection().means == fallback.OWN_USER


def missing() -> list[str]:
    """A sentence for each means of confinement that this machine lacks."""
    return list(protection().lacks)
