"""Files and folders that appear whole or not at all: each is written under a hidden name, and then given its own."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Gives a path to write to, which takes the file's place if the block ends well."""
    with _draft_of(file) as draft:
        yield draft
        draft.replace(file)


def create_file(file: Path, data: bytes) -> bool:
    """False if the name is taken, even by a link that leads nowhere."""
    with _draft_of(file) as draft:
        draft.write_bytes(data)
        try:
            os.link(draft, file)
        except OSError:
            # Some file systems have no hard links. There the name is claimed first, so that no rival gets it.
            try:
                file.touch(exist_ok=False)
            except FileExistsError:
                return False
            draft.replace(file)
    return True


def create_folder(folder: Path, files: Mapping[str, bytes]) -> bool:
    """False if the name is taken."""
    if os.path.lexists(folder):
        return False
    with _draft_of(folder) as draft:
        draft.mkdir()
        for name, data in files.items():
            (draft / name).write_bytes(data)
        try:
            draft.rename(folder)
        except OSError as error:
            if error.errno in (errno.EEXIST, errno.ENOTEMPTY):
                return False
            raise
    return True


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".kprobe-{uuid.uuid4().hex}")
    try:
        yield draft
    finally:
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):
            draft.unlink()
