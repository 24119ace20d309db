"""Which project a file belongs to, and where its relative paths start."""

from pathlib import Path

# Stands in for `.git` at the top of a copy of a repository, such as the gate's base.
COPY_MARKER = ".kprobe-copy"


def project_root(path: Path) -> Path | None:
    folders = (path.absolute(), *path.absolute().parents)
    return next((each for each in folders if (each / ".git").exists() or (each / COPY_MARKER).exists()), None)


def working_folder(file: Path) -> Path:
    """The current folder; for a file in a copy of this repository, the copy's version of it."""
    root, here = project_root(file), Path.cwd()
    if root and (root / COPY_MARKER).exists() and (own := project_root(here)):
        return root / here.relative_to(own)
    return here
