"""`kprobe init`: start a project."""

import json
import re
from importlib import metadata, resources
from pathlib import Path

import click

from kprobe.cli.plain import create, echo_json, text_or_json_option
from kprobe.model.shell import path_word

_WORKFLOW = ".github/workflows/kprobe.yml"
_TEMPLATES = {
    "references/masked_mean.py": "reference.py.in",
    "candidates/masked_mean.py": "candidate.py.in",
    _WORKFLOW: "workflow.yml.in",
    ".gitignore": "gitignore.in",
}


@click.command("init")
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False), default=".")
@text_or_json_option
def command(folder: Path, output_format: str) -> None:
    """Start a project: a problem, a kernel for it, and a GitHub workflow.

    A file that is already there is left as it is.

    \b
    Example:
      kprobe init my-kernels
    """
    source = _public_source()
    outcomes = {}
    for name, template in _TEMPLATES.items():
        text = resources.files("kprobe.cli").joinpath("starter").joinpath(template).read_text(encoding="utf-8")
        outcomes[folder / name] = create(folder / name, text.replace("@SOURCE@", source))
    if output_format == "json":
        echo_json(files=[{"path": path, "status": status} for path, status in outcomes.items()])
        return
    for path, status in outcomes.items():
        click.echo(f"{status:>9} {click.format_filename(path)}")
    if not source and outcomes[folder / _WORKFLOW] == "created":
        click.echo("\nThe workflow installs kprobe from the repository variable KPROBE_SOURCE: set it to a git URL.")
    move = f"  cd {path_word(folder)}\n" if folder != Path() else ""
    click.echo(f"\nNext:\n{move}  kprobe lint candidates/\n  kprobe run --fuzz 100")


def _public_source() -> str:
    """The git revision that this kprobe was installed from, if a runner could fetch it too."""
    try:
        origin = json.loads(metadata.distribution("kprobe").read_text("direct_url.json") or "{}")
    except (metadata.PackageNotFoundError, ValueError):
        return ""
    source = f"git+{origin.get('url')}@{origin.get('vcs_info', {}).get('commit_id')}"
    return source if re.fullmatch(r"git\+https://[\w./~-]+@[0-9a-f]+", source) else ""
