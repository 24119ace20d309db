"""The table `[tool.kprobe]` of the nearest `pyproject.toml`."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from kprobe.model.errors import KprobeError
from kprobe.model.text import decode

_LISTS = ("select", "ignore", "exclude")
_STRINGS = ("references", "build")
_UNCONFINED = "allow-unconfined"
_KEYS = (*_LISTS, *_STRINGS, _UNCONFINED)


class Config(NamedTuple):
    root: Path
    """The folder of the file, which its paths start from."""
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    references: Path | None = None
    build: str | None = None
    """A shell command that builds the project's extensions."""


def load_config(folder: Path) -> Config:
    """From the nearest file at or above the folder that has the table; else the defaults, rooted in the folder."""
    if (found := _nearest(folder)) is None:
        return Config(folder.absolute())
    root, table = found
    select, ignore, exclude = (tuple(table.get(key, ())) for key in _LISTS)
    references = root / table["references"] if "references" in table else None
    return Config(root, select, ignore, exclude, references, table.get("build"))


def allows_unconfined(folder: Path) -> bool:
    found = _nearest(folder)
    return bool(found and found[1].get(_UNCONFINED))


def _nearest(folder: Path) -> tuple[Path, dict[str, Any]] | None:
    folder = folder.absolute()
    for root in (folder, *folder.parents):
        path = root / "pyproject.toml"
        if path.is_file() and (table := _table(path)) is not None:
            return root, _validated(path, table)
        if (root / ".git").exists():
            break
    return None


def _table(path: Path) -> Any:
    try:
        text = decode(path.read_bytes(), "replace")
    except OSError as error:
        raise KprobeError(f"cannot read {path}: {error.strerror}.") from error
    if not re.search(r"(?m)^[ \t]*(?:\[[ \t]*)?(?:tool[ \t]*\.[ \t]*)?[\"']?kprobe[\"']?[ \t]*[].=]", text):
        return None
    try:
        import tomllib
    except ImportError:
        import tomli as tomllib  # type: ignore[no-redef]
    try:
        tools = tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n")).get("tool")
    except tomllib.TOMLDecodeError as error:
        raise KprobeError(f"{path} is not valid TOML: {error}.") from error
    return tools.get("kprobe") if isinstance(tools, dict) else None


def _validated(path: Path, table: Any) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise KprobeError(f"`tool.kprobe` in {path} must be a table.")
    for key, value in table.items():
        if key not in _KEYS:
            raise KprobeError(f"[tool.kprobe] in {path} has no key `{key}`: its keys are {', '.join(_KEYS)}.")
        if key == _UNCONFINED and not isinstance(value, bool):
            raise KprobeError(f"`{key}` of [tool.kprobe] in {path} must be true or false.")
        if key in _STRINGS and not isinstance(value, str):
            raise KprobeError(f"`{key}` of [tool.kprobe] in {path} must be a string.")
        if key in _LISTS and not (isinstance(value, list) and all(isinstance(item, str) for item in value)):
            raise KprobeError(f"`{key}` of [tool.kprobe] in {path} must be a list of strings.")
    return table
