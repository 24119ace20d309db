"""Apply the safe fixes, and save the file as it was saved."""

import codecs
import difflib
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kprobe.lint.checker import check
from kprobe.lint.program import Program
from kprobe.lint.rule import Edit, Rule
from kprobe.model.errors import KprobeError
from kprobe.source.file import File
from kprobe.source.text import encoding_of

_MAX_ROUNDS = 8
_MARKS = (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_MARKED = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")


def fixed(program: Program, reference: str | None, rules: Sequence[Rule]) -> Program:
    """One fix can bring another fault to light, so this goes on until none is left."""
    for _ in range(_MAX_ROUNDS):
        edits = {edit for each in check(program, rules) for edit in each.fix if edit.span.file is program.file}
        if not edits:
            break
        changed = Program(
            File(program.file.path, _edited(program.file.text, list(edits))),
            reference,
            program.chosen_entry,
            program.role,
        )
        if changed.syntax_error:
            break
        program = changed
    return program


def _edited(text: str, edits: list[Edit]) -> str:
    end = len(text)
    for (_, start, stop), replacement in sorted(edits, key=lambda edit: (*edit.span[1:], edit.text), reverse=True):
        if stop <= end:
            text, end = text[:start] + replacement + text[stop:], start
    return text


def encode_like(original: bytes, text: str) -> bytes:
    """In the original's encoding, with its byte-order mark and its first line's ending."""
    encoding = encoding_of(original)
    ending = re.search(r"\r\n|\r|\n", original.decode(encoding))
    text = text.replace("\n", ending[0]) if ending else text
    for mark, name in zip(_MARKS, _MARKED, strict=True):
        if original.startswith(mark):
            return mark + text.encode(name)
    return text.encode(encoding)


def save(path: Path, data: bytes) -> None:
    """All of it or none of it."""
    target = path.resolve()
    if not os.access(target, os.W_OK):
        raise KprobeError(f"cannot fix {path}: it is read-only.")
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".kprobe-") as folder:
            draft = Path(folder) / target.name
            draft.write_bytes(data)
            shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise KprobeError(f"cannot fix {path}: {error.strerror}.") from error


def patch(path: Path, old: str, new: str) -> str:
    before, after = (re.findall(r".*\n|.+", text) for text in (old, new))
    lines = difflib.unified_diff(before, after, path.as_posix(), path.as_posix())
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
