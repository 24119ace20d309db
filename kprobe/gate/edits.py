"""Which candidates a change reaches, through any file that their verdict rests on."""

import filecmp
import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from kprobe.gate.pairing import Pair, Trees
from kprobe.model.modules import is_package
from kprobe.model.options import Task
from kprobe.model.suffixes import LANGUAGES
from kprobe.project.companions import Companions, gather_companions
from kprobe.project.library import text_of
from kprobe.project.module_search import NEVER_OWN
from kprobe.project.task_files import format_files
from kprobe.project.used_modules import used_modules
from kprobe.source.kernels import native_kernels, python_kernels

_VERSION_FILES = ("_version.py", "version.py", "__version__.py")


class Edits:
    """Made before either revision is built. `kept` are the working tree's files that git does not ignore."""

    def __init__(self, trees: Trees, pairs: Sequence[Pair], kept: Iterable[Path]) -> None:
        self._trees, self._kept = trees, frozenset(kept)
        self._needs = {pair.head.candidate: _companions(pair.head) for pair in pairs}
        self._digests: dict[Path, bytes] = {}
        self._in_base = {pair.base.candidate: self._base_contents(pair.base) for pair in pairs if pair.base}
        self._reached = {pair.head.candidate for pair in pairs if self._differs(pair)}
        names = {*(path.relative_to(trees.base) for path in trees.base.rglob("*") if not path.is_dir()), *self._kept}
        self.sources = sorted(name for name in names if name.suffix in LANGUAGES and self._is_changed(name))
        """The Python and native files that differ, from the root."""

    @cached_property
    def kernels(self) -> tuple[str, ...]:
        """Those whose own text differs."""
        found: set[str] = set()
        for name in self.sources:
            old, new = (_kernel_texts(root / name) for root in (self._trees.base, self._trees.working))
            found |= {kernel for kernel, _ in new - old}
        return tuple(sorted(found))

    def reach(self, candidate: str) -> bool:
        return candidate in self._reached

    def touch(self, pair: Pair) -> bool:
        """Whether the code that an operator uses has changed, and not only a module that is imported beside it."""
        if pair.base is None or not self.reach(pair.head.candidate):
            return pair.base is None
        old, new = (
            [text_of(Path(path)) for path in (task.candidate, task.reference)] for task in (pair.base, pair.head)
        )
        needs = self._needs[pair.head.candidate]
        used = used_modules(new, needs.library)
        names = (self._trees.inside(file) for file in needs.files if file in used or file.suffix != ".py")
        return old != new or any(name in self._kept and self._is_changed(name) for name in filter(None, names))

    def base_digest(self, task: Task) -> bytes:
        """Of all that the base's verdict rests on in its tree."""
        return hashlib.sha256(repr(self._in_base[task.candidate]).encode()).digest()

    def lend_build_products(self) -> None:
        """Give the base what an installation left in the working tree's library, without which it would not load.

        Generated kernels are not lent: the base would then have the working tree's faults as its own.
        """
        for file in {file for needs in self._needs.values() for file in needs.library.files}:
            name = self._trees.inside(file)
            if name and name not in self._kept and (".so" in file.suffixes or file.name in _VERSION_FILES):
                with suppress(OSError):
                    if not os.path.lexists(self._trees.base / name):
                        shutil.copy(file, self._trees.base / name)

    def bypassed(self, task: Task) -> Path | None:
        """A changed module of the repository, where the candidate imports another of that name."""
        needs = _companions(task) if task.python_path else self._needs[task.candidate]
        used = {self._trees.inside(file) for file in needs.sources}
        changed = ((top, name) for top, name in self._changed_modules if top in needs.library.others)
        return next((name for top, name in changed if not any(_is_under(file, top) for file in used)), None)

    @cached_property
    def _changed_modules(self) -> list[tuple[str, Path]]:
        """Each with the name of the top-level package that holds it."""
        folders = ((name, self._outermost_package(name)) for name in self.sources if name.suffix == ".py")
        return [(folder.name, name) for name, folder in folders if folder and folder.name not in NEVER_OWN]

    def _outermost_package(self, name: Path) -> Path | None:
        return next((each for each in reversed(name.parents[:-1]) if is_package(self._trees.working / each)), None)

    def _differs(self, pair: Pair) -> bool:
        if pair.base is None:
            return True
        new = (file for file in self._needs[pair.head.candidate].files if self._trees.inside(file) in self._kept)
        return sorted(self._contents(pair.head, new)) != self._in_base[pair.base.candidate]

    def _base_contents(self, task: Task) -> list[tuple[str, bytes]]:
        files = (file for file in _companions(task).files if file.is_relative_to(self._trees.base))
        return sorted(self._contents(task, files))

    def _contents(self, task: Task, files: Iterable[Path]) -> Iterator[tuple[str, bytes]]:
        """Without folders or the candidate's name, so that a move is no edit."""
        own = Path(task.candidate).resolve()
        yield from (("", self._digest(own)), ("/", self._digest(Path(task.reference))))
        yield from (
            (file.name, self._digest(file))
            for file in (*files, *format_files(task))
            if file != own and file != Path(task.reference).resolve()
        )

    def _digest(self, file: Path) -> bytes:
        if file not in self._digests:
            self._digests[file] = b""
            with suppress(OSError):
                self._digests[file] = hashlib.sha256(file.read_bytes()).digest() if file.is_file() else b""
        return self._digests[file]

    def _is_changed(self, name: Path) -> bool:
        try:
            return not filecmp.cmp(self._trees.base / name, self._trees.working / name, shallow=False)
        except OSError:
            return True


def _companions(task: Task) -> Companions:
    file = Path(task.candidate).resolve()
    return gather_companions(file, text_of(file), task.python_path, text_of(Path(task.reference)))


def _is_under(file: Path | None, package: str) -> bool:
    return file is not None and package in (*file.parts, file.stem)


def _kernel_texts(file: Path) -> set[tuple[str, str]]:
    """Each name with the lines from its definition to the next kernel's."""
    lines = (text := text_of(file)).split("\n")
    kernels = python_kernels(text).kernels if file.suffix == ".py" else native_kernels(text)
    starts = sorted((each.line - 1, each.name) for each in kernels)
    return {(name, "\n".join(lines[start:end])) for (start, name), (end, _) in pairwise([*starts, (len(lines), "")])}
