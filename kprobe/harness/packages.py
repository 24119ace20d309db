"""Let a package import its compiled modules, which are built from its sources as `cpp_extension.load` builds any."""

import hashlib
import tempfile
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec
from torch.utils import cpp_extension

from kprobe.model.coverage import WANTS_LINES
from kprobe.model.modules import PLACED_MODULES
from kprobe.model.operators import PackageExtension
from kprobe.source.text import text_of

_provided: dict[bytes, tuple[ModuleType, Path]] = {}


def load_extensions(operator_file: str, extensions: list[dict[str, Any]]) -> None:
    """Packages look for their libraries beside their own files, so each gets a folder of links with those in it."""
    root = next(each for each in Path(operator_file).parents if each.name == ".kprobe").parent
    wanted = msgspec.convert(extensions, list[PackageExtension])
    if foresee := getattr(cpp_extension.load, "foresee", None):
        for extension in wanted[1:]:
            foresee(**_build_arguments(extension, root))
    loaded = {extension.name: _loaded(extension, root) for extension in wanted}
    if PLACED_MODULES.is_provided({name: module for name, (module, _) in loaded.items()}):
        return  # a second import would register the package's operators again
    stage, staged = Path(tempfile.mkdtemp(prefix="kprobe-package-")), dict[str, str]()
    for name, (module, library) in loaded.items():
        top, *inner = name.split(".")
        if inner and (places := PLACED_MODULES.places.get(top) or _installed(top)):
            folder = _linked(Path(places[0]), stage / top, inner[:-1])
            (folder / f"{inner[-1]}.so").unlink(missing_ok=True)
            (folder / f"{inner[-1]}.so").symlink_to(library)
            staged[top] = str(stage / top)
        PLACED_MODULES.compiled[name] = module
    PLACED_MODULES.stand_in(staged)


def _installed(name: str) -> list[str]:
    spec = find_spec(name)
    return list(spec.submodule_search_locations or ()) if spec else []


def _linked(package: Path, copy: Path, inner: list[str]) -> Path:
    """Mirrors the folders down to `inner`, but for what an earlier build has left in them."""
    if copy.is_symlink():
        copy.unlink()
    if not copy.exists():
        copy.mkdir()
        for entry in (each for each in package.iterdir() if ".so" not in each.suffixes):
            (copy / entry.name).symlink_to(entry)
    return _linked(package / inner[0], copy / inner[0], inner[1:]) if inner else copy


def _build_arguments(extension: PackageExtension, root: Path) -> dict[str, Any]:
    return {
        "name": extension.name.rpartition(".")[2],
        "sources": [str(root / source) for source in extension.sources],
        "extra_cflags": list(extension.cxx_flags),
        "extra_cuda_cflags": [*extension.nvcc_flags, WANTS_LINES],
        "extra_ldflags": list(extension.link_flags),
        "extra_include_paths": [str(root / folder) for folder in extension.include_folders],
        "is_python_module": any("PYBIND11_MODULE" in text_of(root / source) for source in extension.sources),
    }


def _loaded(extension: PackageExtension, root: Path) -> tuple[ModuleType, Path]:
    """A process can register a library's operators only once."""
    texts = [text_of(root / source) for source in extension.sources]
    key = hashlib.sha256(msgspec.json.encode([extension, texts])).digest()
    if key not in _provided:
        outcome = cpp_extension.load(**(arguments := _build_arguments(extension, root)))
        has_bindings = arguments["is_python_module"]
        module = outcome if has_bindings else module_from_spec(ModuleSpec(extension.name, None))
        _provided[key] = module, Path(str(module.__file__) if has_bindings else outcome)
        vars(module).setdefault("__file__", str(_provided[key][1]))
    return _provided[key]
