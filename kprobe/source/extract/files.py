"""Tell the kinds of file apart, and read each."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from kprobe.model.errors import KprobeError
from kprobe.model.text import decode
from kprobe.source.extract import records
from kprobe.source.extract.excerpt import Excerpt
from kprobe.source.extract.extracted import Extracted, Obstacle
from kprobe.source.extract.pieces import ChatMessage
from kprobe.source.extract.records import Fields
from kprobe.source.extract.replies import read_conversation
from kprobe.source.text import MAX_BYTES

SUFFIXES = (".md", ".markdown", ".txt", ".json", ".jsonl", ".ndjson")

_MAX_FILE_BYTES = 256 << 20
_MAX_CONVERSATION = 8 * MAX_BYTES
_NAME_BYTES = 100
_FIND_THEM = Fields()
# No line of JSON starts like a comment or a fence.
_AROUND_JSON = re.compile(r"^(?:#|//|```).*", re.M)

Row = tuple[Excerpt, Any]
"""Where a record starts, and the record; None for a line that is not JSON."""


def extract(path: Path, fields: Fields = _FIND_THEM, entry: str | None = None) -> list[Extracted]:
    """One for a reply or a transcript, and one for each record of JSON Lines. Never empty.

    `entry` is the name of the candidate's class, if the user gave one.
    """
    try:
        return extract_text(_read(path), path.stem, fields, entry)
    except KprobeError as error:
        raise KprobeError(f"cannot read {path}: {error}") from error


def extract_text(
    text: str, name: str = "reply", fields: Fields = _FIND_THEM, entry: str | None = None
) -> list[Extracted]:
    whole = Excerpt(text.replace("\r\n", "\n").replace("\r", "\n"))
    rows = _rows(Excerpt(_AROUND_JSON.sub("", whole.text)))
    if not rows:
        return [read_conversation(_file_name(name), [ChatMessage(_bounded(whole))], whole, entry)]
    if fields == _FIND_THEM and len(rows) > 1 and _is_one_conversation([record for _, record in rows]):
        rows = [(whole, [record for _, record in rows])]
    _check_fields([record for _, record in rows], fields)
    numbered = len(rows) > 1
    found = [_read_row(f"{name}-{n}" if numbered else name, row, fields, entry) for n, row in enumerate(rows, start=1)]
    return list(_with_unique_names(found))


def _read(path: Path) -> str:
    try:
        if not path.is_file():
            raise KprobeError("it is not a file." if path.exists() else "it does not exist.")
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise KprobeError(f"it is larger than the limit of {_MAX_FILE_BYTES >> 20} MiB: split it.")
        data = path.read_bytes()
    except OSError as error:
        raise KprobeError(f"{(error.strerror or 'it cannot be opened').lower()}.") from error
    try:
        text = decode(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise KprobeError(f"line {line} is not valid {error.encoding}: save it as UTF-8.") from error
    if "\0" in text:
        raise KprobeError("it holds null bytes, so it is not a text file.")
    return text


def _bounded(text: Excerpt) -> Excerpt:
    if len(text.text) > _MAX_CONVERSATION:
        raise KprobeError(f"the conversation at line {text.start + 1} is longer than {_MAX_CONVERSATION:,} characters.")
    return text


def _parsed(text: Excerpt) -> Any:
    try:
        return records.parse(text) if text.text.lstrip().startswith(("{", "[")) else None
    except ValueError:
        return None


def _rows(whole: Excerpt) -> list[Row]:
    """None unless the text is JSON, or JSON Lines with a few bad lines at most."""
    if len(whole.text) > _MAX_CONVERSATION:
        # Splitting so long a text takes many times its size, so its first lines must look like JSON.
        starts = islice(re.finditer(r"(?m)^[ \t]*(\S)", whole.text), 10)
        if not any(start[1] in "{[" for start in starts):
            return []
    lines = [Excerpt(line, start=index) for index, line in enumerate(whole.text.split("\n")) if line.strip()]
    if 2 * sum(line.text.lstrip().startswith(("{", "[")) for line in lines) > len(lines) > 1:
        rows = [(line, _parsed(_bounded(line))) for line in lines]
        if 2 * sum(record is not None for _, record in rows) >= len(rows):
            return rows
    document = _parsed(whole)
    if isinstance(document, list) and document and not _is_one_conversation(document):
        return [(_first_string(record) or whole, record) for record in document]
    return [] if document is None else [(whole, document)]


def _first_string(value: Any) -> Excerpt | None:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value if isinstance(value, Excerpt) else next(filter(None, map(_first_string, items)), None)


def _is_one_conversation(items: list[Any]) -> bool:
    """Replies alone, one to a record, are as many candidates."""
    messages = [
        message for item in items if records.is_message(item) for message in records.conversation(item, Fields())
    ]
    return any(message.by_model is False for message in messages)


def _check_fields(found: list[Any], fields: Fields) -> None:
    for wanted in filter(None, (fields.candidate, fields.reference, fields.name)):
        if all(records.field(record, wanted) is None for record in found):
            keys = next((", ".join(list(record)[:20]) for record in found if isinstance(record, dict)), "none")
            raise KprobeError(f"no record has a field `{wanted}`; the first one has: {keys}.")


def _read_row(name: str, row: Row, fields: Fields, entry: str | None) -> Extracted:
    start, record = row
    if record is None:
        obstacle = Obstacle("no_candidate", *start.position(), "this line is not a JSON record")
        return Extracted(_file_name(name), start.slice(0, 0), obstacle=obstacle)
    given = records.field(record, fields.name) if fields.name else None
    if isinstance(given, Excerpt | int | float):
        name = given.text if isinstance(given, Excerpt) else str(given)
    try:
        return read_conversation(_file_name(name), records.conversation(record, fields), start, entry)
    except records.AmbiguousFieldsError as error:
        line = start.position()[0]
        raise KprobeError(f"at line {line}, {error} each hold a candidate: choose with --candidate-field.") from error


def _file_name(name: str) -> str:
    safe = re.sub(r"[^\w.-]+", "_", unicodedata.normalize("NFC", name)).lstrip(".-")
    return safe.encode()[:_NAME_BYTES].decode(errors="ignore") or "reply"


def _with_unique_names(found: list[Extracted]) -> Iterator[Extracted]:
    counts: dict[str, int] = {}
    for one in found:
        name = one.name
        while name.lower() in counts:
            counts[one.name.lower()] += 1
            name = f"{one.name}-{counts[one.name.lower()]}"
        counts[name.lower()] = 1
        yield replace(one, name=name)
