"""Copies of a candidate or a reference with other constants."""

import re
import shutil
from pathlib import Path

ROOT = Path(__file__).parent.parent


def with_constants(file: Path, folder: Path, **constants: int) -> str:
    """The copy's path. The CUDA files beside the original come along."""
    folder.mkdir(parents=True, exist_ok=True)
    for source in file.parent.glob("*.cu"):
        shutil.copy(source, folder)
    text = file.read_text()
    for name, value in constants.items():
        text, count = re.subn(rf"(?m)^{name} = \d+$", f"{name} = {value}", text)
        assert count == 1, f"{file} does not set {name}"
    (folder / file.name).write_text(text)
    return str(folder / file.name)
