"""What the small commands share: text or JSON out, and files that are never overwritten."""

import json
import os
from pathlib import Path
from typing import Any, Literal

import click
import msgspec

from kprobe.model.drafts import create_file
from kprobe.model.store import writing

text_or_json_option = click.option(
    "--output-format", type=click.Choice(["text", "json"]), default="text", show_default=True
)


def create(path: Path, text: str) -> Literal["created", "unchanged", "kept"]:
    """Never overwrites: `kept` means that something else is there."""
    data = text.encode(errors="backslashreplace")
    with writing(path):
        if not os.path.lexists(path) and create_file(path, data):
            return "created"
        return "unchanged" if path.is_file() and path.read_bytes() == data else "kept"


def echo_json(**fields: Any) -> None:
    click.echo(json.dumps(msgspec.to_builtins({"schema_version": 1, **fields}, enc_hook=str)))
