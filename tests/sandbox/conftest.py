import sys
import textwrap

import pytest

from kprobe import sandbox


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


@pytest.fixture
def confined(scratch):
    """Runs a command, or a text as Python, with only `scratch` to write to."""
    if lacks := sandbox.missing():
        pytest.skip(lacks[0])

    def run(command, *, timeout=60, readable=(), **limits):
        argv = [sys.executable, "-S", "-c", textwrap.dedent(command)] if isinstance(command, str) else command
        policy = sandbox.Policy((*sandbox.system_paths(), *map(str, readable)), (str(scratch),), **limits)
        return sandbox.run(argv, policy, cwd=scratch, env=sandbox.scrubbed_environment(str(scratch)), timeout=timeout)

    return run
