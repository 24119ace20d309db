"""`kprobe cache`: show the build cache, or clear it."""

import click
from rich.filesize import decimal

from kprobe.cli.plain import echo_json, text_or_json_option

_LABELS = {"builds": "extensions", "objects": "object files", "kits": "headers and runtimes"}


@click.command("cache")
@click.option("--clear", is_flag=True, help="Remove what kprobe put there. The next run precompiles headers again.")
@text_or_json_option
def command(clear: bool, output_format: str) -> None:
    """Show where builds are cached and how much room they take.

    KPROBE_CACHE_DIR moves the cache, and KPROBE_CACHE_GB sets its limit.

    \b
    Example:
      kprobe cache --clear
    """
    from kprobe.build.cache import KINDS, Cache

    cache = Cache()
    freed = cache.clear() if clear else 0
    sizes = {kind: [entry.size for entry in cache.entries(kind)] for kind in KINDS}
    total = sum(map(sum, sizes.values()))
    root = click.format_filename(cache.root)
    if output_format == "json":
        echo_json(path=cache.root, bytes=total, limit_bytes=cache.limit, freed_bytes=freed)
    elif clear:
        click.echo(f"Removed {decimal(freed)} from {root}")
        if foreign := cache.foreign():
            click.echo(f"Left {len(foreign):,} that kprobe did not make, such as {click.format_filename(foreign[0])}")
    else:
        click.echo(f"{root}: {decimal(total)} of {decimal(cache.limit)}")
        for kind, entries in sizes.items():
            click.echo(f"  {len(entries):>6,} {_LABELS[kind]:<21}{decimal(sum(entries)):>9}")
