"""Failing cases on disk, one small JSON file each, under `cases/`."""

import hashlib
import json
import os
import re
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from kprobe.model.case import Case
from kprobe.model.drafts import create_file
from kprobe.model.errors import KprobeError
from kprobe.model.options import Arch, Mode, Options, Precision, Task
from kprobe.model.result import SCHEMA_VERSION
from kprobe.model.shell import path_word
from kprobe.model.store import writing

_MOST_RERUN = 16
_FILE_LIMIT = 1 << 20
# Those that decide whether a case fails.
_KEPT_OPTIONS = (
    "backward",
    "mode",
    "precision",
    "atol",
    "rtol",
    "allow_tf32",
    "timeout",
    "entry",
    "own_weights",
    "arch",
)


class StoredCase(msgspec.Struct, frozen=True):
    schema_version: int
    candidate: str
    """Relative to the folder of the case's file, as the reference is."""
    reference: str
    case: Case
    backward: bool = False
    mode: Mode | None = None
    precision: Precision | None = None
    atol: float | None = None
    rtol: float | None = None
    allow_tf32: bool = True
    timeout: float = Options().timeout
    entry: str | None = None
    own_weights: bool = False
    arch: Arch | None = None
    trusts_reference: bool = True

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _KEPT_OPTIONS}


class CaseStore:
    def __init__(self, out: Path) -> None:
        self._folder = out / "cases"
        self._lock = threading.Lock()
        self._files: dict[str, list[Path]] = {}
        for file in sorted(self._folder.glob("*-*.json"), key=lambda file: (len(file.name), file.name)):
            self._files.setdefault(file.stem.rpartition("-")[0], []).append(file)

    def cases_of(self, task: Task) -> tuple[Case, ...]:
        """The newest first."""
        return tuple(stored.case for stored in reversed(self._read(task).values()))[:_MOST_RERUN]

    def keep(self, task: Task, case: Case, options: Options) -> str:
        """Returns the command that replays it."""
        candidate, reference = (os.path.relpath(path, self._folder) for path in (task.candidate, task.reference))
        settings = {name: getattr(options, name) for name in _KEPT_OPTIONS}
        stored = StoredCase(
            SCHEMA_VERSION, candidate, reference, case, **settings, trusts_reference=task.trusts_reference
        )
        with self._lock, writing(self._folder):
            file = next((file for file, known in self._read(task).items() if known == stored), None)
            if file is None:
                # Unlike msgspec, Python's own JSON carries a path that is not UTF-8.
                file = self._write(self._name(task), f"{json.dumps(msgspec.to_builtins(stored), indent=2)}\n".encode())
        return f"kprobe replay {path_word(file)}"

    def _write(self, name: str, content: bytes) -> Path:
        files = self._files.setdefault(name, [])
        number = len(files) + 1
        while not create_file(file := self._folder / f"{name}-{number}.json", content):
            number += 1
        files.append(file)
        return file

    def _read(self, task: Task) -> dict[Path, StoredCase]:
        found = {}
        for file in list(self._files.get(self._name(task), ())):
            with suppress(KprobeError):  # a damaged case must not cost the candidate its result
                found[file] = load_case(file)
        return found

    def _name(self, task: Task) -> str:
        digest = hashlib.sha256(os.fsencode(os.path.relpath(task.candidate, self._folder))).hexdigest()[:6]
        return re.sub(r"[^A-Za-z0-9_]", "_", Path(task.candidate).stem)[:60] + "-" + digest


def load_case(file: Path) -> StoredCase:
    try:
        with file.open("rb") as stream:
            stored = msgspec.convert(json.loads(stream.read(_FILE_LIMIT)), StoredCase)
    except OSError as error:
        raise KprobeError(f"cannot read {file}: {error.strerror}.") from error
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise KprobeError(f"{file} is not a stored case: {error}.") from error
    if stored.schema_version > SCHEMA_VERSION:
        raise KprobeError(f"{file} was written by a newer kprobe: upgrade kprobe.")
    return stored
