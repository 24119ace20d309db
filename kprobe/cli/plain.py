"""What the small commands share: text or JSON out, and files that are never overwritten."""

import json
from pathlib import Path
from typing import Any, Literal

import click
import msgspec

from kprobe.model.errors import KprobeError

text_or_json_option = click.option(
    "--output-format", type=click.Choice(["text", "json"]), default="text", show_default=True
)


def create(path: Path, text: str) -> Literal["created", "unchanged", "kept"]:
    """Never overwrites: `kept` means that something else is there."""
    data = text.encode(errors="backslashreplace")
    try:
        if path.is_symlink() or path.exists():
            return "unchanged" if path.is_file() and path.read_bytes() == data else "kept"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(data)
    except OSError as error:
        blocked = isinstance(error, FileExistsError | NotADirectoryError)
        cause = "a file stands where a folder is needed" if blocked else (error.strerror or "it failed").lower()
        raise KprobeError(f"cannot write {path}: {cause}.") from error
    return "created"


def echo_json(**fields: Any) -> None:
    click.echo(json.dumps(msgspec.to_builtins({"schema_version": 1, **fields}, enc_hook=str)))
