"""`kprobe rule`: explain a rule."""

import json

import click

from kprobe.lint import catalogue


@click.command("rule")
@click.argument("code", required=False)
@click.option("--all", "everything", is_flag=True, help="Explain every rule, as one Markdown page.")
@click.option("--output-format", type=click.Choice(["text", "json"]), default="text", show_default=True)
def command(code: str | None, everything: bool, output_format: str) -> None:
    """Explain a rule, or list them all.

    \b
    Example:
      kprobe rule KP601
    """
    names = catalogue.names()
    codes = [catalogue.code_of(code)] if code else list(names)
    if output_format == "json":
        rules = [
            {"rule": each, "name": names[each][0], "summary": names[each][1], "documentation": catalogue.describe(each)}
            for each in codes
        ]
        click.echo(json.dumps({"schema_version": 1, "rules": rules}))
    elif code or everything:
        click.echo(catalogue.describe(codes[0]) if code else catalogue.page(), nl=False)
    else:
        click.echo("\n".join(f"{each}  {name:<24}{summary}" for each, (name, summary) in names.items()))
