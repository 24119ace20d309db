"""Which project a file belongs to, and where its relative paths start."""

from collections.abc import Iterable
from pathlib import Path

# Stands in for `.git` at the top of a copy of a repository, such as the gate's base.
COPY_MARKER = ".kprobe-copy"
_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")


def project_root(path: Path) -> Path | None:
    folders = (path.absolute(), *path.absolute().parents)
    return next((each for each in folders if (each / ".git").exists() or is_copy(each)), None)


def is_copy(root: Path) -> bool:
    return (root / COPY_MARKER).exists()


def copy_around(path: Path) -> Path | None:
    return root if (root := project_root(path)) and is_copy(root) else None


def original_root(root: Path) -> Path:
    """For a copy, the repository around the current folder, from which it was made."""
    return (project_root(Path.cwd()) or root) if is_copy(root) else root


def working_folder(file: Path) -> Path:
    """The current folder; for a file in a copy of this repository, the copy's version of it."""
    root, here = project_root(file), Path.cwd()
    if root and (original := original_root(root)) != root:
        return root / here.relative_to(original)
    return here


def python_projects(path: Path) -> list[Path]:
    """The folders at or above a path that describe a Python project, nearest first, and none above its repository."""
    root = project_root(path)
    folders = (each for each in (path.absolute(), *path.absolute().parents) if not root or each.is_relative_to(root))
    return [each for each in folders if any((each / name).is_file() for name in _MANIFESTS)]


def link_sources(files: Iterable[Path], folder: Path, scratch: Path) -> None:
    """A confined process starts in `scratch`, where paths relative to the user's `folder` must still work."""
    for file in set(files):
        if file.suffix != ".py" and file.is_relative_to(folder):
            link = scratch / file.relative_to(folder)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file)
