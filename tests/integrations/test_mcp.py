"""`kprobe mcp`, with the SDK's own client."""

import asyncio
import json
import os
import re
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from kprobe.cli import main

PAGE = Path(__file__).parents[2] / "docs/agents.md"
REFERENCE = "references/masked_mean.py"


def test_an_agent_mends_its_kernel(starter):
    mcp = pytest.importorskip("mcp")
    documented = json.loads(re.search(r"```json\n(.*)\n", PAGE.read_text())[1])["mcpServers"]["kprobe"]
    careless = starter.candidate.replace("max(count, 1)", "count") + "\nprint('not a message of the protocol')\n"

    async def converse(client):
        async def answer(tool, **arguments):
            reply = await client.call_tool(tool, arguments)
            assert not reply.is_error, reply.content
            return reply.structured_content

        async def refusal(tool, **arguments):
            reply = await client.call_tool(tool, arguments)
            assert reply.is_error
            return reply.content[0].text

        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert {name: set(tool.input_schema["properties"]) for name, tool in tools.items()} == {
            "lint": {"code", "path", "reference"},
            "run": {"code", "path", "reference"},
            "replay": {"case", "code", "path"},
        }
        linted = await answer("lint", code=starter.candidate + "```\n")
        assert "KP101" in [finding["rule"] for finding in linted["findings"]]

        failed = await answer("run", code=careless, reference=REFERENCE)
        assert failed["verdict"] == "wrong" and "Smallest failing case" in failed["feedback"]
        assert (await answer("replay", case=failed["case"]))["verdict"] == "wrong"
        assert (await answer("replay", case=failed["case"], code=starter.candidate))["verdict"] == "pass"
        assert (await answer("run", path="candidates/masked_mean.py"))["verdict"] == "pass"

        assert "either `code` or `path`" in await refusal("run")
        assert "give `reference`" in await refusal("run", code=careless)
        assert "is outside" in await refusal("lint", path="../other.py")
        assert "is outside" in await refusal("run", code=careless, reference="candidates/masked_mean.py")
        assert "not a file" in await refusal("lint", path="missing.py")
        assert "not one of this server's cases" in await refusal("replay", case=REFERENCE)

    async def connect():
        async with mcp.Client(mcp.StdioServerParameters(**documented, env=dict(os.environ))) as client:
            await converse(client)

    asyncio.run(connect())


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "kprobe.integrations.mcp_server", raising=False)
    monkeypatch.setitem(sys.modules, "mcp.server.mcpserver", None)
    outcome = CliRunner().invoke(main, ["mcp"], catch_exceptions=False)
    assert outcome.exit_code == 2 and "MCP SDK" in outcome.stderr
