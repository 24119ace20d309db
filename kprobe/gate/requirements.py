"""Install what a project's candidates import: Triton, and the project's dependencies. Workflows run this module.

The project itself is not installed: each revision imports its own sources, and a hosted runner cannot build CUDA.
"""

import ast
import configparser
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from itertools import islice
from pathlib import Path
from typing import Any

from kprobe.model.project import project_root, python_projects
from kprobe.model.text import decode

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Requirement = tuple[str, ...]
"""Arguments for `pip install`."""


def requirements(folder: Path) -> list[Requirement]:
    """Of the nearest Python project at or above the folder, and of the nearest `requirements.txt`."""
    root = project_root(folder) or folder
    files = (each / "requirements.txt" for each in (folder, *folder.parents) if each.is_relative_to(root))
    found: list[Requirement] = [("--requirement", str(file)) for file in islice(filter(Path.is_file, files), 1)]
    for project in python_projects(folder):
        if declared := [*_in_pyproject(project), *_in_setup_cfg(project), *_in_setup_py(project)]:
            return list(dict.fromkeys([*found, *declared]))
    return found


def install(wanted: list[Requirement]) -> list[Requirement]:
    """Returns those that failed. One that needs a GPU to build must not keep the rest from being judged."""
    if not wanted or _pip(*(word for each in wanted for word in each)):
        return []
    return [each for each in wanted if len(wanted) == 1 or not _pip(*each)]


def main() -> None:
    triton = (each.partition(";")[0] for each in metadata.requires("kprobe") or () if each.startswith("triton"))
    # Apart, and first, so that a version which the project pins replaces it.
    for failed in [*install([(next(triton, "triton"),)]), *install(requirements(Path.cwd()))]:
        print(f"kprobe: pip cannot install {failed[-1]!r}, so candidates that need it cannot be judged.", flush=True)


def _pip(*arguments: str) -> bool:
    return subprocess.call([sys.executable, "-m", "pip", "install", "--quiet", *arguments]) == 0


def _in_pyproject(project: Path) -> Iterator[Requirement]:
    try:
        document = tomllib.loads(decode((project / "pyproject.toml").read_bytes()))
    except (OSError, ValueError):
        return
    yield from _listed(_at(document, "project", "dependencies"))
    files = _at(document, "tool", "setuptools", "dynamic", "dependencies", "file") or []
    yield from (("--requirement", str(project / name)) for name in ([files] if isinstance(files, str) else files))
    # Poetry's constraints are not pip's, so only the names carry over, and only those that come from the index.
    for name, terms in (_at(document, "tool", "poetry", "dependencies") or {}).items():
        is_plain = isinstance(terms, str) or (isinstance(terms, dict) and set(terms) == {"version"})
        if is_plain and name != "python":
            yield from _listed([name])


def _in_setup_cfg(project: Path) -> Iterator[Requirement]:
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#",))
    with suppress(configparser.Error, ValueError):
        parser.read(project / "setup.cfg", encoding="utf-8")
        text = parser.get("options", "install_requires", fallback="").strip()
        if text.startswith("file:"):
            yield from (("--requirement", str(project / name.strip())) for name in text[5:].split(","))
        else:
            yield from _listed(text.splitlines())


def _in_setup_py(project: Path) -> Iterator[Requirement]:
    """Read, not run: a script that builds CUDA stops at once where there is none."""
    with suppress(OSError, SyntaxError, ValueError):
        nodes = list(ast.walk(ast.parse((project / "setup.py").read_bytes())))
        values = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
        for node in nodes:
            if isinstance(node, ast.keyword) and node.arg == "install_requires":
                items = getattr(values.get(ast.unparse(node.value), node.value), "elts", ())
                yield from _listed([item.value for item in items if isinstance(item, ast.Constant)])


def _at(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _listed(names: object) -> Iterator[Requirement]:
    """Only what begins like a name, so that none is taken for an option."""
    for name in names if isinstance(names, list) else ():
        if isinstance(name, str) and name.strip()[:1].isalnum():
            yield (name.strip(),)


if __name__ == "__main__":
    main()
