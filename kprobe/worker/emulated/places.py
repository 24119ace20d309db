"""From the runtime's account of where something happened to a line of the candidate's source."""

import os
import re
import subprocess
from collections.abc import Iterator
from functools import lru_cache

from kprobe.model.extension import Line, Place

_UNIT_AND_LINE = re.compile(r"\b(kp_[0-9a-f]{16}):([1-9]\d*)")


@lru_cache(maxsize=1024)
def find_place(site: bytes) -> Place | None:
    """`site` has a frame to a line, innermost first. The first that lies in a source of the candidate's counts."""
    for frame in os.fsdecode(site).splitlines():
        form, number, path = frame.split("\t", 2)
        lines = f"{path}:{number}" if form == "line" else _inlined_lines(path, int(number))
        if match := _UNIT_AND_LINE.search(lines):
            return Place(match[1], int(match[2]))
    return None


def lines_of(site: bytes) -> Iterator[Line]:
    """All of the candidate's that a site of PTX names. Each has its source's unit for a path."""
    for frame in os.fsdecode(site).splitlines():
        _, number, path = frame.split("\t", 2)
        if match := _UNIT_AND_LINE.search(f"{path}:{number}"):
            yield Line(match[1], int(match[2]))


def _inlined_lines(library: str, offset: int) -> str:
    """addr2line comes with the linker that g++ needs. Without it a fault still counts, only without its line."""
    command = ["addr2line", "--inlines", "--exe", library, hex(offset)]
    try:
        return subprocess.run(command, input="", capture_output=True, errors="replace", timeout=60, check=False).stdout
    except (OSError, subprocess.SubprocessError):
        return ""
