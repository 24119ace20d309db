"""`kprobe mcp`"""

from pathlib import Path

import click
from msgspec.structs import asdict

from kprobe.cli.options import run_options
from kprobe.model.discovery import find_reference
from kprobe.model.errors import KprobeError
from kprobe.model.options import Options


@click.command("mcp")
@run_options
def command(options: Options, reference: Path | None, references: Path | None, out: Path) -> None:
    """Serve lint, run and replay to an agent.

    It speaks the Model Context Protocol on standard input and output. The options hold for every call.

    \b
    Example:
      kprobe mcp --reference references/softmax.py
    """
    from kprobe.api import Session
    from kprobe.integrations.agent_tools import Tools

    try:
        from kprobe.integrations.mcp_server import serve
    except ModuleNotFoundError as error:
        raise KprobeError("`kprobe mcp` needs version 2 of the MCP SDK: pip install 'mcp>=2,<3'.") from error
    find_reference(Path("candidate.py"), reference, references)  # a wrong path is refused now, and not at each call
    with Session(out=out, **asdict(options)) as session:
        serve(Tools(session, options, reference, references, out))
