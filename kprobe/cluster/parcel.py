"""A task's files, carried to a node that shares no disk with the driver."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from kprobe.model.errors import KprobeError
from kprobe.model.options import Task
from kprobe.model.project import project_root
from kprobe.model.result import Result
from kprobe.model.store import encode, write_whole
from kprobe.project.companions import find_companions
from kprobe.source.text import read_text, text_of


class Parcel(NamedTuple):
    """Every path is the driver's, and absolute."""

    files: dict[str, bytes]
    links: dict[str, str]
    """The file that each path of the task leads to."""


def companions_of(task: Task) -> list[Path]:
    """Raises `UnreadableError` for the candidate."""
    file = Path(task.candidate).resolve()
    reference = Path(task.reference).resolve()
    helpers = find_companions(reference, text_of(reference)) if reference.suffix == ".py" else []
    return [*find_companions(file, read_text(file)), *(each for each in helpers if each.suffix == ".py")]


def named_absolutely(task: Task, companions: Iterable[Path]) -> Path | None:
    """A folder of its own that the candidate spells out, and so would not find on a node."""
    text = read_text(Path(task.candidate))
    folders = {file.parent for file in companions if file.parent != file.parent.parent}
    return next((folder for folder in sorted(folders) if f'"{folder}' in text or f"'{folder}" in text), None)


def pack(files: Iterable[Path], named: Iterable[str] = ()) -> Parcel:
    """A file that cannot be read is left out, so the node reports it as missing."""
    links = {str(Path(path).absolute()): str(Path(path).resolve()) for path in named if path}
    contents = {}
    for file in (*files, *map(Path, links.values())):
        with suppress(OSError):
            contents[str(file)] = file.read_bytes()
    roots = filter(None, (project_root(Path(target)) for target in links.values()))
    return Parcel(contents | {str(root / ".git"): b"" for root in roots}, links)  # so that a node finds the same root


class Mirror:
    """A folder that stands for the driver's `/`, so that relative paths mean the same on both sides."""

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()

    def place(self, path: str) -> Path:
        place = Path(f"{self._root}{path}")
        if not Path(os.path.normpath(place)).is_relative_to(self._root):
            raise KprobeError(f"{path} has more `..` than folders: spell it without them.")
        return place

    def unpack(self, parcel: Parcel) -> None:
        """Safe while other candidates read the same files."""
        for path, content in parcel.files.items():
            file = self.place(path)
            if not file.is_file() or file.read_bytes() != content:
                write_whole(file, content)
        for path, target in parcel.links.items():
            link = self.place(path)
            link.parent.mkdir(parents=True, exist_ok=True)
            if target in parcel.files:
                with suppress(FileExistsError):
                    link.symlink_to(self.place(target))

    def local(self, task: Task) -> Task:
        candidate, reference = (
            str(self.place(path)) if Path(path).is_absolute() else path for path in (task.candidate, task.reference)
        )
        return replace(task, candidate=candidate, reference=reference)

    def exported(self, result: Result) -> bytes:
        """As JSON with the driver's paths, also inside messages and in what the candidate printed."""
        return encode(result).replace(msgspec.json.encode(str(self._root))[1:-1], b"")
