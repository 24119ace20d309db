"""`kprobe cache`: show the build cache, or clear it."""

import click
import msgspec
from rich.filesize import decimal

_LABELS = {"builds": "extensions", "objects": "object files", "kits": "headers and runtimes"}


@click.command("cache")
@click.option("--clear", is_flag=True, help="Remove every entry. The next run precompiles the headers again.")
@click.option("--output-format", type=click.Choice(["text", "json"]), default="text", show_default=True)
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
    if output_format == "json":
        facts = {"path": str(cache.root), "bytes": total, "limit_bytes": cache.limit, "freed_bytes": freed}
        click.echo(msgspec.json.encode({"schema_version": 1, **facts}))
    elif clear:
        click.echo(f"Removed {decimal(freed)} from {cache.root}")
    else:
        click.echo(f"{cache.root}: {decimal(total)} of {decimal(cache.limit)}")
        for kind, entries in sizes.items():
            click.echo(f"  {len(entries):>6,} {_LABELS[kind]:<21}{decimal(sum(entries)):>9}")
