"""Import the modules that lie beside a file, in a process that serves other folders before and after."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, all_suffixes
from importlib.util import spec_from_file_location
from pathlib import Path


class Siblings:
    """Finds them by name: the usual finder lists the folder, which a worker may not."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names: set[str] = set()

    def install(self) -> None:
        """In place of any other folder's, whose modules may have the same names."""
        for other in [finder for finder in sys.meta_path if isinstance(finder, Siblings)]:
            sys.meta_path.remove(other)
            for name in other._names:
                sys.modules.pop(name, None)
        sys.meta_path.append(self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        location = self._folder.joinpath(*name.split("."))
        files = (location / "__init__.py", *(Path(f"{location}{suffix}") for suffix in all_suffixes()))
        file = next(filter(Path.is_file, files), None)
        if file is None and not location.is_dir():
            return None
        self._names.add(name)
        return spec_from_file_location(name, file) if file else ModuleSpec(name, None, is_package=True)
