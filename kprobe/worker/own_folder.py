"""Many candidates make a build folder or a source file beside `__file__`, where a worker may not write."""

import re
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from kprobe.model.project import link_sources

_WRITES = re.compile(r"\b(?:mkdir|makedirs|write_text|write_bytes)\b|\bopen\([^\n]*[\"'][wax][bt+]?[\"']")


@cache
def _mirror() -> Path:
    """It stands for the root of the file system."""
    return Path(tempfile.mkdtemp(prefix="beside-"))


def apparent_path(path: str, text: str, companions: Iterable[str]) -> str:
    """What `__file__` says. For a file that writes, that is a copy, with links to its sources around it."""
    if "__file__" not in text or not _WRITES.search(text):
        return path
    copy = _mirror() / Path(path).relative_to("/")
    if not copy.exists():
        link_sources(map(Path, companions), Path("/"), _mirror())
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(text)
    return str(copy)


def denied_path(error: BaseException) -> str | None:
    """The user's file that the confinement has kept from a candidate, if that is what the error says."""
    if not isinstance(error, PermissionError | FileNotFoundError) or not error.filename:
        return None
    if (file := Path(str(error.filename))).is_relative_to(_mirror()):
        return str("/" / file.relative_to(_mirror()))
    return str(file) if isinstance(error, PermissionError) else None
