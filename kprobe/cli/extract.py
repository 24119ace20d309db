"""`kprobe extract`: write out the code that a model's output holds."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from msgspec import Struct

from kprobe.cli.plain import create, echo_json, text_or_json_option
from kprobe.report.terminal import write
from kprobe.source.extract import Extracted, Fields, Obstacle, extract

_FIELDS = {
    "candidate": "In JSON, the field that holds the model's reply or its code.",
    "reference": "In JSON, the field that holds the prompt or the reference.",
    "name": "In JSON, the field that names a record.",
}


class _Written(Struct):
    source: Path
    name: str
    notes: tuple[str, ...]
    obstacle: Obstacle | None
    candidate: Path | None = None
    reference: Path | None = None


def field_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command receives `fields`."""

    @functools.wraps(command)
    def with_fields(**arguments: Any) -> Any:
        fields = Fields(**{name: arguments.pop(f"{name}_field") for name in _FIELDS})
        return command(fields=fields, **arguments)

    for name, purpose in reversed(_FIELDS.items()):
        with_fields = click.option(f"--{name}-field", metavar="NAME", help=purpose)(with_fields)
    return with_fields


@click.command("extract")
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="FILE...")
@field_options
@click.option("--out", type=click.Path(path_type=Path), default="extracted", metavar="DIR", show_default=True)
@text_or_json_option
def command(paths: tuple[Path, ...], fields: Fields, out: Path, output_format: str) -> None:
    """Write out the candidates in replies, transcripts or JSON Lines.

    Each goes to DIR/NAME/candidate.py, beside reference.py if the prompt holds one. Nothing is overwritten.

    \b
    Example:
      kprobe extract reply.md
      kprobe extract samples.jsonl --candidate-field completion --name-field id
    """
    found = [(path, each) for path in dict.fromkeys(paths) for each in extract(path, fields)]
    results = [_write(path, each, out) for path, each in found]
    if output_format == "json":
        echo_json(extracted=results)
    else:
        write(sys.stdout, "".join(map(_describe, results)))
    sys.exit(1 if any(result.obstacle for result in results) else 0)


def _write(source: Path, found: Extracted, out: Path) -> _Written:
    result = _Written(source, found.name, found.notes, found.obstacle)
    if found.obstacle and found.obstacle.kind == "no_candidate":
        return result
    # One reading of several must not pass for the model's code: `kprobe run` takes only `.py` files from a folder.
    texts = {"candidate.py.ambiguous" if found.obstacle else "candidate.py": found.candidate}
    if found.reference is not None:
        texts["reference.py"] = found.reference
    folder, attempt = out / found.name, 1
    while not _is_free(folder, texts):
        attempt += 1
        folder = out / f"{found.name}-{attempt}"
    for name, text in texts.items():
        create(folder / name, text)
    result.candidate = folder / next(iter(texts))
    result.reference = folder / "reference.py" if found.reference is not None else None
    return result


def _is_free(folder: Path, texts: dict[str, str]) -> bool:
    """Whether it is new, or holds what an earlier extraction of the same text left."""
    if not folder.exists() and not folder.is_symlink():
        return True
    try:
        return all(
            (folder / name).read_bytes() == text.encode(errors="backslashreplace") for name, text in texts.items()
        )
    except OSError:
        return False


def _describe(result: _Written) -> str:
    written = ", ".join(str(path) for path in (result.candidate, result.reference) if path)
    lines = [f"{result.source} -> {written}"] if written else []
    lines += [f"  {note}" for note in result.notes]
    if obstacle := result.obstacle:
        lines.append(f"{result.source}:{obstacle.line}:{obstacle.column}: {obstacle.message}")
    return "".join(f"{''.join(c if c.isprintable() else ascii(c)[1:-1] for c in line)}\n" for line in lines)
