"""Read a file as people save it: any byte-order mark, UTF-16, a coding line, any line ending."""

import codecs
import re
import stat
from pathlib import Path

from kprobe.model.errors import KprobeError

MAX_BYTES = 2_000_000

# UTF-32's marks begin with UTF-16's, so they come first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CODING_LINE = re.compile(rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n?|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)")


class UnreadableError(KprobeError):
    """A file is not text that kprobe can read."""

    def __init__(self, message: str, readable: str = "") -> None:
        super().__init__(message)
        self.readable = readable
        """The text before the fault."""


def read_text(path: Path) -> str:
    """The file's text, with `\\n` ending its lines."""
    try:
        return decode(read_bytes(path))
    except UnreadableError as error:
        raise UnreadableError(f"cannot read {path}: {error}") from error


def read_bytes(path: Path) -> bytes:
    """A file past the limit is not read: as many bytes stand for it as make `decode` refuse."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableError("it is not a regular file.")
        with path.open("rb", buffering=0) as file:
            return file.readall() if status.st_size <= MAX_BYTES else bytes(MAX_BYTES + 1)
    except OSError as error:
        raise UnreadableError(f"{(error.strerror or 'it cannot be opened').lower()}.") from error
    except ValueError as error:
        raise UnreadableError("its name is not a valid path.") from error


def decode(data: bytes) -> str:
    """The text of a file's bytes, with `\\n` ending its lines."""
    if len(data) > MAX_BYTES:
        raise UnreadableError(f"it is larger than the limit of {MAX_BYTES:,} bytes.")
    encoding = encoding_of(data)
    try:
        text = data.decode(encoding)
    except LookupError as error:
        raise UnreadableError(f"its coding line names `{encoding}`, which is not a text encoding.") from error
    except UnicodeError as error:
        readable = data[: error.start].decode(encoding, "ignore") if isinstance(error, UnicodeDecodeError) else ""
        raise UnreadableError(f"it is not valid {encoding}: save it as UTF-8.", _with_newlines(readable)) from error
    if "\0" in text:
        raise UnreadableError(
            "it holds null bytes, so it is not a text file.", _with_newlines(text[: text.index("\0")])
        )
    return _with_newlines(text)


def _with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def encoding_of(data: bytes) -> str:
    """By its mark, else its null bytes, else its coding line; else UTF-8 where that fits, and Windows' default."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    head = data[:64]
    if head[1::2].count(0) > len(head) // 4 and not head[::2].count(0):
        return "utf-16-le"
    if head[::2].count(0) > len(head) // 4 and not head[1::2].count(0):
        return "utf-16-be"
    if declared := _CODING_LINE.match(data, 0, 1000):
        return declared[1].decode()
    try:
        data.decode()
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"
