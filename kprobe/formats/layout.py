"""Find the other files of a dataset from one of them."""

import os
from pathlib import Path

from kprobe.model.project import project_root

DEFAULT_REFERENCES = Path("references")
_LEVELS_WITHOUT_REPOSITORY = 3


def folders_above(file: Path, count: int) -> list[Path]:
    """Its own and the next ones, spelled from the same starting point as the file."""
    steps = (os.path.normpath(file.parent.joinpath("../" * up)) for up in range(count))
    return list(map(Path, dict.fromkeys(steps)))


def stays_near(file: Path, problem: Path) -> bool:
    """A confined problem may read the files that it names, so none may be hidden, or outside its repository."""
    home = problem.parent.resolve()
    root = project_root(home) or [home, *home.parents[:-1]][: _LEVELS_WITHOUT_REPOSITORY + 1][-1]
    real = Path(os.path.realpath(file))
    steps = Path(os.path.relpath(real, home)).parts
    return real.is_relative_to(root) and not any(step.startswith(".") and step != ".." for step in steps)
