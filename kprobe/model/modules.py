"""Find Python modules by name. The usual finder lists their folder, which a worker may not."""

import os
import sys
from collections.abc import Mapping, Sequence
from importlib.abc import Loader
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

ModulePlaces = Mapping[str, tuple[str, ...]]
"""Each top-level module's file or folder. A namespace package may have several, and one with none is not found."""

LONGEST_NAME = 200
"""In bytes. With a suffix, a longer one may be no file name, and asking for it would raise."""


def module_in(folder: Path, name: str) -> Path | None:
    """A package, else a module's file, else a folder that can serve as a namespace package."""
    if len(os.fsencode(name)) > LONGEST_NAME:
        return None
    if is_package(package := folder / name):
        return package
    files = (folder / f"{name}{suffix}" for suffix in (*EXTENSION_SUFFIXES, ".py"))
    return next((file for file in files if file.is_file()), package if package.is_dir() else None)


def is_package(place: Path) -> bool:
    return (place / "__init__.py").is_file()


def is_namespace(place: Path) -> bool:
    return place.is_dir() and not is_package(place)


def first_of(places: Sequence[Path]) -> list[Path]:
    """Those that an import takes: namespace packages count only where there is nothing else."""
    return [place for place in places if not is_namespace(place)][:1] or list(dict.fromkeys(places))


class PlacedModules:
    """A finder that goes ahead of `PYTHONPATH` and of everything installed."""

    def __init__(self) -> None:
        self.places: ModulePlaces = {}
        self.compiled: dict[str, ModuleType] = {}
        """Extensions that have been built and loaded for a package, by the names that it imports them under."""
        self._given: ModulePlaces = {}
        self._stand_ins: dict[str, tuple[tuple[str, ...] | None, str]] = {}

    def stand_in(self, folders: Mapping[str, str]) -> None:
        """Each folder takes the place of the package of that name, for as long as that stays where it is."""
        self._stand_ins |= {name: (self._given.get(name), folder) for name, folder in folders.items()}
        self.use(self._given)

    def is_provided(self, compiled: Mapping[str, ModuleType]) -> bool:
        packages = {name.partition(".")[0] for name in compiled if "." in name}
        return compiled.items() <= self.compiled.items() and packages <= self._stand_ins.keys()

    def use(self, places: ModulePlaces) -> None:
        self._given = places
        self._stand_ins = {name: each for name, each in self._stand_ins.items() if each[0] == places.get(name)}
        places = {**places, **{name: (folder,) for name, (_, folder) in self._stand_ins.items()}}
        moved = {name for name in self.places.keys() | places.keys() if self.places.get(name) != places.get(name)}
        for name in [name for name in sys.modules if name.partition(".")[0] in moved] if moved else ():
            del sys.modules[name]
        self.places = places
        sys.meta_path[:] = [
            *([self] if places or self.compiled else []),
            *(finder for finder in sys.meta_path if finder is not self),
        ]

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name in self.compiled:
            return ModuleSpec(name, _Loaded(self.compiled[name]), origin=self.compiled[name].__file__)
        if name.partition(".")[0] not in self.places:
            return None
        if path is not None:
            inner = (module_in(Path(folder), name.rpartition(".")[2]) for folder in path)
            return _spec(name, first_of(list(filter(None, inner))))
        if spec := _spec(name, list(map(Path, self.places[name]))):
            return spec
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)


class Siblings:
    """A finder for the modules beside a file, behind everything installed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names: set[str] = set()

    def install(self) -> None:
        """In place of any other folder's, whose modules may have the same names."""
        for other in [finder for finder in sys.meta_path if isinstance(finder, Siblings)]:
            sys.meta_path.remove(other)
            for name in [name for name in sys.modules if name.partition(".")[0] in other._names]:
                del sys.modules[name]
        sys.meta_path.append(self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        *packages, last = name.split(".")
        if (packages and packages[0] not in self._names) or not (
            place := module_in(self._folder.joinpath(*packages), last)
        ):
            return None
        self._names.add(name)
        return _spec(name, [place])


class _Loaded(Loader):
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._module

    def exec_module(self, module: ModuleType) -> None:
        """Its library has run already."""


class _Uncached(SourceFileLoader):
    """Bytecode would be written into the user's tree, and would hide an edit within the same second."""

    def path_stats(self, path: str) -> Mapping[str, float]:
        raise OSError


def _spec(name: str, places: Sequence[Path]) -> ModuleSpec | None:
    if not places:
        return None
    if is_namespace(places[0]):
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = list(map(str, places))
        return spec
    file = places[0] / "__init__.py" if places[0].is_dir() else places[0]
    return spec_from_file_location(name, file, loader=_Uncached(name, str(file)) if file.suffix == ".py" else None)


PLACED_MODULES = PlacedModules()
