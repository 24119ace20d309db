"""Runs on disk. Each is `runs/NUMBER.jsonl`: a line for the run's header, then a line for each result."""

import codecs
import math
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from kprobe.model.comparison import Comparison
from kprobe.model.errors import KprobeError
from kprobe.model.result import SCHEMA_VERSION, Result, Run

_Stored = TypeVar("_Stored", bound=msgspec.Struct)


class _Versioned(msgspec.Struct):
    schema_version: int


class RunStore:
    """Writes one run under `out`, beside the earlier ones. Until `begin`, it reads the latest of those."""

    def __init__(self, out: Path) -> None:
        self._out = out
        self._own: Path | None = None

    def begin(self, run: Run) -> None:
        """Start a new run's file. Runs that share `out` at the same time get a file each."""
        with writing(self._out):
            (self._out / "runs").mkdir(parents=True, exist_ok=True)
            self._own = _claim_next(self._out)
            _append_line(self._own, encode(msgspec.structs.replace(run, results=())))
        for result in run.results:
            self.append(result)

    def append(self, result: Result) -> None:
        """When this returns, the result survives the death of the process."""
        assert self._own is not None, "begin comes first"
        with writing(self._out):
            _append_line(self._own, encode(result))

    def conclude(self, comparison: Comparison) -> None:
        """Add the gate's outcome to the run's header."""
        assert self._own is not None, "begin comes first"
        header = msgspec.structs.replace(read_header(self._own), comparison=comparison)
        draft = self._own.with_suffix(".draft")
        with writing(self._out):
            with self._own.open("rb") as old, draft.open("wb") as new:
                old.readline()
                new.write(encode(header) + b"\n")
                shutil.copyfileobj(old, new)
            draft.replace(self._own)

    def results(self) -> Iterator[Result]:
        """The run's results, read one at a time."""
        return read_results(self._own or _latest(self._out), Result)

    def load(self) -> Run:
        return load_run(self._own or self._out)

    def previous(self) -> Run | None:
        """The last run before this one that got as far as a result."""
        earlier = [path for path in stored_runs(self._out) if self._own is None or _number(path) < _number(self._own)]
        return next((run for run in map(load_run, reversed(earlier)) if run.results), None)


@contextmanager
def writing(out: Path) -> Iterator[None]:
    """Turns a failure to write under `out` into one sentence."""
    try:
        yield
    except OSError as error:
        cause = "a file is in the way" if isinstance(error, FileExistsError | NotADirectoryError) else error.strerror
        raise KprobeError(f"cannot write to {out}: {cause}.") from error


def write_whole(file: Path, data: bytes) -> None:
    """Whoever reads the file meanwhile sees all of the old content or all of the new."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{uuid.uuid4().hex}")
    draft.write_bytes(data)
    draft.replace(file)


def encode(value: msgspec.Struct) -> bytes:
    """One line of JSON that can be read back, even with an undecodable file name or a NaN inside."""
    try:
        encoded = msgspec.json.encode(value)
        msgspec.json.decode(encoded, type=type(value))
    except (UnicodeEncodeError, msgspec.ValidationError):
        return msgspec.json.encode(_portable(msgspec.to_builtins(value)))
    return encoded


def stored_runs(out: Path) -> list[Path]:
    """The runs under a report folder, oldest first, without any that died before its header was written."""
    return [path for path in _numbered(out) if _has_header(path)]


def load_run(path: Path) -> Run:
    """A stored run, the latest run of a report folder, or the JSON that `kprobe run` prints."""
    if path.is_dir():
        path = _latest(path)
    if path.suffix == ".jsonl":
        return msgspec.structs.replace(read_header(path), results=tuple(read_results(path, Result)))
    with _reading(path):
        return _decode_run(_as_utf8(path.read_bytes()), path)


def read_header(path: Path) -> Run:
    with _reading(path), path.open("rb") as file:
        return _decode_run(_as_utf8(file.readline()), path)


def read_results(path: Path, kind: type[_Stored]) -> Iterator[_Stored]:
    """A stored run's results as `kind`: `Result`, or a struct with only some of its fields, which reads faster."""
    decoder = msgspec.json.Decoder(kind, strict=False)
    with _reading(path), path.open("rb") as file:
        file.readline()
        for number, line in enumerate(file, start=2):
            try:
                if line.strip():
                    yield decoder.decode(line)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                if line.endswith(b"\n"):  # otherwise the writer died, or still is, in the middle of it
                    raise KprobeError(f"{path} is damaged at line {number}: {error}.") from error


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise KprobeError(f"cannot read {path}: {error.strerror}.") from error


def _decode_run(document: bytes, path: Path) -> Run:
    try:
        version = msgspec.json.decode(document, type=_Versioned).schema_version
        if version > SCHEMA_VERSION:
            raise KprobeError(
                f"{path} has format version {version} and this kprobe reads up to {SCHEMA_VERSION}: upgrade kprobe."
            )
        return msgspec.json.decode(document, type=Run, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise KprobeError(f"{path} is damaged, or is not a kprobe run: {error}.") from error


def _as_utf8(document: bytes) -> bytes:
    """PowerShell's `>` writes UTF-16, and some editors add a byte order mark."""
    if document.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return document.decode("utf-16", errors="replace").encode()
    return document.removeprefix(codecs.BOM_UTF8)


def _portable(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, dict):
        return {_portable(key): _portable(entry) for key, entry in value.items()}
    return [_portable(entry) for entry in value] if isinstance(value, list | tuple) else value


def _numbered(out: Path) -> list[Path]:
    return sorted((path for path in (out / "runs").glob("*.jsonl") if path.stem.isdecimal()), key=_number)


def _number(path: Path) -> int:
    return int(path.stem)


def _has_header(path: Path) -> bool:
    with _reading(path), path.open("rb") as file:
        return file.readline().endswith(b"\n")


def _latest(out: Path) -> Path:
    if runs := stored_runs(out):
        return runs[-1]
    raise KprobeError(f"{out} holds no stored run: make one with `kprobe run`.")


def _claim_next(out: Path) -> Path:
    number = max(map(_number, _numbered(out)), default=0)
    while True:
        number += 1
        path = out / "runs" / f"{number:06}.jsonl"
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            continue
        return path


def _append_line(path: Path, line: bytes) -> None:
    with path.open("ab", buffering=0) as file:
        whole = file.tell()
        rest = memoryview(line + b"\n")
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except BaseException:
            # After a full disk or an interrupt, half a line would spoil the next one too.
            os.ftruncate(file.fileno(), whole)
            raise
