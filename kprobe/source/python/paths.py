"""Work out the paths that a candidate builds, and read the sources that it keeps beside itself."""

import os
from pathlib import Path

from kprobe.model.project import working_folder
from kprobe.source.file import File
from kprobe.source.python.machine import LIBRARY, Machine, handles
from kprobe.source.python.trace import PyCall
from kprobe.source.python.values import Data, Foreign, Items, Text, Value, is_known, traced
from kprobe.source.text import UnreadableError, read_text
from kprobe.source.traced import Traced

_SOURCE_SUFFIXES = (".cu", ".cuh", ".cpp", ".cc", ".cxx", ".c", ".h", ".hpp", ".inl")


class PathText(Text):
    """A `pathlib.Path`."""

    @property
    def parent(self) -> "PathText":
        return PathText(Path(self).parent)


def find_source(name: str, folders: list[Path]) -> File | None:
    """Only C++ and CUDA files are ever read, whatever the candidate names."""
    for folder in folders if name.endswith(_SOURCE_SUFFIXES) else ():
        try:
            return File(os.path.normpath(folder / name), read_text(folder / name))
        except UnreadableError:
            continue
    return None


def start_of_paths(file: File) -> Path:
    folder = working_folder(Path(file.path))
    return Path() if folder == Path.cwd() else folder


def source_at(machine: Machine, path: Value) -> Value:
    """The text of a source file: as the candidate wrote it there, else as it lies on disk."""
    if not isinstance(path, str) or not is_known(path):
        return Data()
    if path in machine.files:
        return machine.files[path]
    file = find_source(path, [Path(machine.context.file.path).parent, start_of_paths(machine.context.file)])
    return Text.of(Traced.of(file.text, file)) if file else Data()


def _texts(call: PyCall) -> bool:
    return bool(call.arguments) and all(isinstance(part, str) and is_known(part) for part in call.arguments)


def joined(parts: list[str]) -> PathText:
    path = PathText(Path(*parts))
    path.origin = traced(parts[-1]).made_at(0, str(path))
    return path


@handles(LIBRARY, "pathlib.Path", "os.path.join")
def _path(machine: Machine, call: PyCall) -> Value:
    return joined(call.arguments) if _texts(call) else Data("", call.arguments)


@handles(LIBRARY, "os.path.dirname")
def _folder(machine: Machine, call: PyCall) -> Value:
    return PathText(call.arguments[0]).parent if _texts(call) else Data("", call.arguments)


@handles(LIBRARY, "os.path.abspath", "os.path.realpath", "os.fspath")
def _same(machine: Machine, call: PyCall) -> Value:
    return call.arguments[0] if _texts(call) else Data("", call.arguments)


@handles(LIBRARY, "tempfile.mkdtemp", "tempfile.gettempdir")
def _temporary(machine: Machine, call: PyCall) -> Value:
    return Text("<temporary>")


def method(machine: Machine, path: PathText, name: str, call: PyCall) -> Value:
    machine.trace.library_calls.append((f"pathlib.Path.{name}", call.passing(path)))
    if name in ("resolve", "absolute", "as_posix"):
        return path
    if name in ("with_name", "joinpath") and _texts(call):
        return joined([path.parent if name == "with_name" else path, *call.arguments])
    if name == "write_text":
        machine.put(machine.files, path, call.argument(0, "data"))
    return source_at(machine, path) if name == "read_text" else Items.of([Data()], True) if "glob" in name else Data()


def file_method(machine: Machine, file: Foreign, name: str, call: PyCall) -> Value:
    path = next(iter(file.sources), None)
    if name == "write" and isinstance(path, str):
        is_first = "written" not in file.attributes
        file.attributes["written"] = True
        machine.put(machine.files, path, call.argument(0, "text") if is_first else Data())
    return source_at(machine, path) if name == "read" else Data()
