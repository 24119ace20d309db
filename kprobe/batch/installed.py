"""What stands for an installed package in a fingerprint. Reading all of PyTorch would take far too long."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from importlib import metadata
from pathlib import Path

_SITES = frozenset(("site-packages", "dist-packages"))
# The other lines name the environment's scripts and how it was installed, which a fresh container changes.
_OWN_FILE = re.compile(r"^(?!\.\./|[^/\n]*\.dist-info/).+,\w+=.+$", re.MULTILINE)
_REQUIREMENT = re.compile(r"(?!.*\bextra\s*==)[\w.-]+")


def is_installed(place: Path) -> bool:
    return place.parent.name in _SITES


class SitePackages:
    """A `site-packages` folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._facts: dict[str, tuple[str, list[str]]] = {}

    def digest(self, name: str) -> str:
        """Of a top-level module's file or folder: its distribution, those that that requires, and later edits."""
        owners = [each for each, record in self._records.items() if f"\n{name}/" in record or f"\n{name}," in record]
        installed = min(((each / "RECORD").stat().st_mtime for each in owners), default=0.0)
        names = [each.name.partition("-")[0] for each in owners]
        facts = [*sorted(self._with_requirements(names)), *_edits(self._folder / name, installed)]
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    @cached_property
    def _records(self) -> dict[Path, str]:
        records = {}
        for folder in self._folder.glob("*.dist-info"):
            with suppress(OSError):
                records[folder] = "\n" + (folder / "RECORD").read_text(errors="replace")
        return records

    def _with_requirements(self, names: list[str]) -> Iterator[str]:
        seen = set()
        while names:
            if (name := re.sub(r"[-_.]+", "_", names.pop()).lower()) not in seen:
                seen.add(name)
                if name not in self._facts:
                    self._facts[name] = _read_distribution(name)
                fact, requirements = self._facts[name]
                names += requirements
                yield fact


def _read_distribution(name: str) -> tuple[str, list[str]]:
    """The hashes of its files count too, since a package built anew often keeps its version."""
    try:
        distribution = metadata.distribution(name)
        files = "\n".join(sorted(_OWN_FILE.findall(distribution.read_text("RECORD") or "")))
        required = [found[0] for found in map(_REQUIREMENT.match, distribution.requires or ()) if found]
        return f"{name} {distribution.version} {hashlib.sha256(files.encode()).hexdigest()}", required
    except (metadata.PackageNotFoundError, OSError, ValueError, KeyError):
        return name, []


def _edits(place: Path, since: float) -> list[str]:
    files = (f"{folder}/{name}" for folder, _, names in os.walk(place) for name in names if name.endswith(".py"))
    stats = ((file, os.stat(file)) for file in (files if place.is_dir() else [str(place)]))  # noqa: PTH116
    return sorted(f"{file} {stat.st_size} {stat.st_mtime_ns}" for file, stat in stats if stat.st_mtime > since)
