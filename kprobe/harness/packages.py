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
    stage, staged = Path(tempfile.mkdtemp(prefix="kprobe-package-")), dict[str, tuple[str, ...]]()
    for extension in msgspec.convert(extensions, list[PackageExtension]):
        module, library = _loaded(extension, root)
        top, *inner = extension.name.split(".")
        if inner and (places := PLACED_MODULES.places.get(top) or _installed(top)):
            folder = _linked(Path(places[0]), stage / top, inner[:-1])
            (folder / f"{inner[-1]}.so").unlink(missing_ok=True)
            (folder / f"{inner[-1]}.so").symlink_to(library)
            staged[top] = (str(stage / top),)
        PLACED_MODULES.compiled[extension.name] = module
    PLACED_MODULES.use({**PLACED_MODULES.places, **staged})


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


def _loaded(extension: PackageExtension, root: Path) -> tuple[ModuleType, Path]:
    """A process can register a library's operators only once."""
    sources = [str(root / source) for source in extension.sources]
    key = hashlib.sha256(msgspec.json.encode([extension, [text_of(Path(each)) for each in sources]])).digest()
    if key not in _provided:
        has_bindings = any("PYBIND11_MODULE" in text_of(Path(source)) for source in sources)
        outcome = cpp_extension.load(
            extension.name.rpartition(".")[2],
            sources,
            extra_cflags=list(extension.cxx_flags),
            extra_cuda_cflags=[*extension.nvcc_flags, WANTS_LINES],
            extra_ldflags=list(extension.link_flags),
            extra_include_paths=[str(root / folder) for folder in extension.include_folders],
            is_python_module=has_bindings,
        )
        module = outcome if has_bindings else module_from_spec(ModuleSpec(extension.name, None))
        _provided[key] = module, Path(str(module.__file__) if has_bindings else outcome)
        vars(module).setdefault("__file__", str(_provided[key][1]))
    return _provided[key]
