"""Carry fixes into a file's own bytes, and leave every other byte as it is."""

import codecs
import difflib
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import FileIO
from pathlib import Path

from kprobe.lint.fixes import Changes
from kprobe.model.errors import KprobeError
from kprobe.source.text import UnreadableError, decode, source_encoding

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_ENDING = re.compile(r"\r\n|\r|\n")


def with_changes(path: Path, data: bytes, rounds: Sequence[Changes], expected: str) -> bytes:
    """Refuses unless the result reads as `expected`, the text that was checked."""
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    encoding, body = _MARKS[mark] if mark else source_encoding(data), data[len(mark) :]
    with suppress(UnicodeError, LookupError, UnreadableError):
        for changes in rounds:
            body = b"".join(_pieces(body, encoding, changes))
        if decode(mark + body) == expected:
            return mark + body
    raise KprobeError(f"cannot fix {path}: it has changed meanwhile, or the fix cannot be written in {encoding}.")


def _pieces(data: bytes, encoding: str, changes: Changes) -> Iterator[bytes]:
    """Nothing is encoded again: cp932, for one, has two spellings of some characters."""
    text = data.decode(encoding)
    decoder = codecs.getincrementaldecoder(encoding)()
    read = decoded = checked = 0  # bytes, their characters, and those with CRLF as one

    def advance(offset: int) -> int:
        nonlocal read, decoded, checked
        end = decoded
        while checked < offset and end < len(text):
            stop = end + offset - checked
            stop += text[stop - 1 : stop + 1] == "\r\n"
            checked += stop - end - text.count("\r\n", end, stop)
            end = stop
        while decoded < end and read < len(data):
            chunk = data[read : read + end - decoded]  # no character is shorter than a byte
            read, decoded = read + len(chunk), decoded + len(decoder.decode(chunk))
        return read

    for start, stop, replacement in changes:
        yield data[read : advance(start)]
        ending = _ENDING.search(text, decoded) or _ENDING.search(text)
        yield replacement.replace("\n", ending[0] if ending else "\n").encode(encoding)
        advance(stop)
    yield data[read:]


def save(path: Path, old: bytes, new: bytes) -> None:
    """In place, which keeps its owner, links and attributes. Until that has succeeded, a copy holds the old bytes."""
    try:
        with FileIO(path, "r+") as file:
            copy = _copy_of(path, old)
            try:
                _overwrite(file, new)
            except BaseException:
                _restore(path, file, old, copy)
                raise
            copy.unlink()
    except OSError as error:
        raise KprobeError(f"cannot fix {path}, so it is unchanged: {error.strerror}.") from error


def _copy_of(path: Path, data: bytes) -> Path:
    folder = path.parent if os.access(path.parent, os.W_OK) else None
    descriptor, name = tempfile.mkstemp(prefix=f"{path.name[:40]}.", suffix=".orig", dir=folder)
    try:
        with FileIO(descriptor, "w") as file:
            _overwrite(file, data)
    except BaseException:
        Path(name).unlink()
        raise
    return Path(name)


def _restore(path: Path, file: FileIO, old: bytes, copy: Path) -> None:
    try:
        _overwrite(file, old)
    except OSError as error:
        raise KprobeError(f"cannot fix or restore {path}: {error.strerror}. Its old content is in {copy}.") from error
    copy.unlink()


def _overwrite(file: FileIO, data: bytes) -> None:
    file.seek(0)
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
    file.truncate()
    os.fsync(file.fileno())


def patch(path: Path, old: bytes, new: bytes) -> bytes:
    """Lines end at a line feed and keep their other bytes, as `patch` reads them."""
    name = os.fsencode(path.as_posix()) + b"\t" * (" " in str(path))  # without a tab, a space ends the name
    before, after = (re.findall(rb".*\n|.+", data) for data in (old, new))
    lines = difflib.diff_bytes(difflib.unified_diff, before, after, name, name)
    return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)
