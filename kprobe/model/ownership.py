"""Which files under `--out` kprobe may replace: only those whose content shows that it wrote them.

The mark is in each file and not on the folder, since the folder may be the user's, and a file may change hands.
"""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from kprobe.model.errors import KprobeError
from kprobe.model.timing import RANGE_PREFIX

REPORT = "index.html"
TRACE = "trace.json"
NSYS_REPORT = "profile.nsys-rep"
EXTRACTED_REFERENCE = "reference.py"
UNTRUSTED_MARK = ".untrusted-reference"
"""Beside a reference that `kprobe extract` wrote."""

_HEAD_BYTES = 2048
# Reports from before the first of these marks have only the second.
_REPORT_MARK = re.compile(
    rb'<meta name="generator" content="kprobe">|<link rel="icon" href="data:,">\s<title>kprobe: [\d,]+ candidate'
)


def require_own(out: Path, *names: str) -> None:
    """Refuses unless each of these files in `out` is absent, or is kprobe's."""
    for name in names:
        if os.path.lexists(file := out / name) and not _is_own(file):
            raise not_ours(file)


def not_ours(file: Path) -> KprobeError:
    return KprobeError(f"kprobe did not write {file}, and will not replace it: move it, or choose another --out.")


def _is_own(file: Path) -> bool:
    with suppress(OSError):
        return file.is_file() and not file.is_symlink() and _RECOGNISERS[file.name](file)
    return False


def _is_report(file: Path) -> bool:
    with file.open("rb") as stream:
        return bool(_REPORT_MARK.search(stream.read(_HEAD_BYTES)))


def _is_trace(file: Path) -> bool:
    mark = f'"{RANGE_PREFIX}'.encode()
    with file.open("rb") as stream:
        return any(mark in line for line in stream)


_RECOGNISERS: dict[str, Callable[[Path], bool]] = {
    REPORT: _is_report,
    TRACE: _is_trace,
    # Its format is closed, but kprobe never writes one without a trace beside it.
    NSYS_REPORT: lambda file: _is_own(file.with_name(TRACE)),
}
