"""Find candidates under paths, and each candidate's reference."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from kprobe.model.errors import KprobeError

DEFAULT_CANDIDATES = Path("candidates")
_KERNELBENCH_NAME = re.compile(r"level_(\d+)_problem_(\d+)_sample_\d+")


def find_files(paths: Sequence[Path], suffixes: Sequence[str]) -> list[Path]:
    """Each named file, and those with one of the suffixes under each named folder, once and in a stable order."""
    found: dict[Path, Path] = {}
    for path in paths or [DEFAULT_CANDIDATES]:
        if not path.exists():
            hint = "" if paths else ": name a file or a folder, or run `kprobe init`"
            raise KprobeError(f"{path} does not exist{hint}.")
        for file in _walk(path, suffixes) if path.is_dir() else [path]:
            found.setdefault(_resolved(file), file)
    return list(found.values())


def _resolved(file: Path) -> Path:
    try:
        return file.resolve()
    except RuntimeError as error:
        raise KprobeError(f"{file} is a link that leads back to itself.") from error


def _walk(folder: Path, suffixes: Sequence[str]) -> Iterator[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise KprobeError(f"cannot list {folder}: {error.strerror}.") from error
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "__pycache__":
            continue
        if not entry.is_dir():
            if entry.suffix in suffixes and entry.name != "reference.py":
                yield entry
        elif not entry.is_symlink() and not (entry / "pyvenv.cfg").exists():
            yield from _walk(entry, suffixes)


def find_reference(candidate: Path, reference: Path | None = None, references: Path | None = None) -> Path | None:
    """The first that exists: the named file, `reference.py` beside it, its namesake among the references."""
    if reference is not None:
        if not reference.is_file():
            raise KprobeError(f"the reference {reference} is not a file.")
        return reference
    if references is not None and not references.is_dir():
        raise KprobeError(f"the references folder {references} does not exist.")
    found = (path for path in _guesses(candidate, references) if path.is_file())
    return next((path for path in found if not _is_itself(path, candidate)), None)


def _is_itself(file: Path, candidate: Path) -> bool:
    """A hard link is another file, which only the slower test can tell."""
    return candidate.exists() and file.samefile(candidate) and file.resolve() == candidate.resolve()


def _guesses(candidate: Path, references: Path | None) -> Iterator[Path]:
    yield candidate.with_name("reference.py")
    # Without a folder name in the path, as for `x.py` inside `candidates/`, only the absolute path shows the layout.
    located = candidate if len(candidate.parts) > 2 or candidate.parts[0] == "candidates" else candidate.absolute()
    parent = located.parent
    namesakes = [(parent.parent, candidate.stem), (parent.parent.parent, parent.name)]
    if parent.parent.name == "candidates":
        namesakes.reverse()
    for root, name in namesakes:
        yield (references or root / "references") / f"{name}.py"
    if references is None:
        yield Path("references") / f"{candidate.stem}.py"
    elif match := _KERNELBENCH_NAME.match(candidate.name):
        level, problem = map(int, match.groups())
        for root in (references, references / "KernelBench"):
            yield from sorted((root / f"level{level}").glob(f"{problem}_*.py"))
