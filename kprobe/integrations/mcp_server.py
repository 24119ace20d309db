"""Serve an agent's tools over the Model Context Protocol, on standard input and output."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from kprobe import __version__
from kprobe.integrations.agent_tools import Tools
from kprobe.model.errors import KprobeError

_INSTRUCTIONS = (
    "Judges CUDA and Triton kernels for PyTorch, in KernelBench's format: is it real, is it right, is it faster?"
)


def serve(tools: Tools) -> None:
    server: MCPServer[None] = MCPServer("kprobe", instructions=_INSTRUCTIONS, version=__version__, log_level="WARNING")
    for tool in (tools.lint, tools.run, tools.replay):
        server.add_tool(_explaining(tool), description=inspect.getdoc(tool))
    server.run("stdio")


def _explaining(tool: Callable[..., Any]) -> Callable[..., Any]:
    """The SDK keeps the text of any other error from the client."""

    @functools.wraps(tool)
    def call(**arguments: Any) -> Any:
        try:
            return tool(**arguments)
        except KprobeError as error:
            raise ToolError(str(error)) from error

    return call
