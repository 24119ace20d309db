"""Tell what kprobe made in the cache from what else lies there: KPROBE_CACHE_DIR may name any folder.

An entry holds a mark, and a scratch folder or a lock has one in its name. Release 0.1 left no marks, so what it made
is known by its exact content.
"""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

MARK = ".kprobe-entry"
PREFIX = "kprobe-"
KEY = re.compile(r"[0-9a-f]{32}")

_UNMARKED_SCRATCH = re.compile(r"tmp[a-z0-9_]{8}")
_ELF, _FATBIN = b"\x7fELF", b"\x50\xed\x55\xba"
_VENDOR_HEADERS = {"cublas_v2.h", "cublasLt.h", "cusparse.h", "cusolverDn.h", "cusolver_common.h"}
_TOOLS_SOURCE = re.compile(rb"build/native/|\btypes\.h:")
_TOOLS_LIBRARY = re.compile(r"libkprobe_\w+\.so")


def is_entry(path: Path, kind: str) -> bool:
    return bool(KEY.fullmatch(path.name)) and _holds_entry(path, kind)


def is_scratch(path: Path) -> bool:
    if path.is_symlink() or not path.is_dir():
        return False
    if _is_marked_name(path):
        return True
    if not _UNMARKED_SCRATCH.fullmatch(path.name):
        return False
    is_directory = _starts(path / "build.ninja", b"rule run\n  command = $line\n")
    return is_directory or any(_holds_entry(path, kind) for kind in _UNMARKED)


def is_lock(path: Path) -> bool:
    """Nothing that holds data is one."""
    with suppress(OSError):
        is_named = _is_marked_name(path) or bool(KEY.fullmatch(path.name))
        return is_named and path.is_file() and not path.is_symlink() and not path.stat().st_size
    return False


def _is_marked_name(path: Path) -> bool:
    return path.name.startswith(PREFIX) and bool(KEY.fullmatch(path.name.removeprefix(PREFIX)))


def _holds_entry(path: Path, kind: str) -> bool:
    with suppress(OSError):
        if path.is_symlink():
            return False
        return (path / MARK).is_file() or _UNMARKED[kind](path, set(os.listdir(path)))  # noqa: PTH208
    return False


def _is_build(path: Path, names: set[str]) -> bool:
    outcomes = b'{"type":"Built","library":"extension.so"', b'{"type":"BuildFailure","blame":'
    return names <= {"outcome.json", "extension.so"} and _starts(path / "outcome.json", *outcomes)


def _is_object(path: Path, names: set[str]) -> bool:
    return names == set(map(str, range(len(names)))) and _starts(path / "0", _ELF, _FATBIN)


def _is_precompiled(path: Path, names: set[str]) -> bool:
    if names == {"files"}:
        return _starts(path / "files", b"null.o")
    if names == {"failed"}:
        return bool(_TOOLS_SOURCE.search((path / "failed").read_bytes()))
    if "exports" in names:
        others = [name for name in names - {"exports"} if not name.endswith(".o")]
        return len(others) == 1 and bool(_TOOLS_LIBRARY.fullmatch(others[0]))
    return names in ({"types.h", "types.h.gch"}, _VENDOR_HEADERS)


def _starts(file: Path, *heads: bytes) -> bool:
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as stream:
                return stream.read(max(map(len, heads))).startswith(heads)
    return False


_UNMARKED: dict[str, Callable[[Path, set[str]], bool]] = {
    "builds": _is_build,
    "objects": _is_object,
    "kits": _is_precompiled,
}
