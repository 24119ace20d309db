"""The process under NVIDIA's profilers. A shell script plays ncu, and the reference shows what that process may do."""

import os
import sys
from pathlib import Path

import pytest

from kprobe import sandbox
from kprobe.model.errors import KprobeError
from kprobe.model.options import Options, Task
from kprobe.timing import nsight

pytestmark = pytest.mark.skipif(bool(sandbox.missing()), reason="this machine lacks a means of confinement")

TASK = Task("kernel.py", "reference.py")
# It runs before the candidate and before CUDA starts, so no GPU is needed.
REFERENCE = """
import os
try:
    open({notes!r}, "w").close()
    outcome = "written"
except PermissionError:
    outcome = "refused"
print("error:", outcome, os.environ.get("SERVICE_TOKEN"), flush=True)
os._exit(3)
"""
LAST_FOUR = "shift $(($# - 4))"
WITH_A_THREAD = (
    "import runpy, sys, threading, time; threading.Thread(target=time.sleep, args=[60], daemon=True).start();"
    "runpy.run_module('kprobe.forkserver.solo', run_name='__main__')"
)


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("SERVICE_TOKEN", "made up")
    Path("notes.txt").write_text("mine")
    Path("kernel.py").touch()
    Path("reference.py").write_text(REFERENCE.format(notes=str(tmp_path / "notes.txt")))

    def write(script):
        Path("ncu").write_text(f"#!/bin/sh\n{LAST_FOUR}\n{script}\n")
        Path("ncu").chmod(0o755)

    return write


def test_the_target_is_confined(install):
    install('"$@"')
    with pytest.raises(KprobeError, match="status 3: error: refused None"):
        nsight.run_ncu(TASK, Options())
    assert Path("notes.txt").read_text() == "mine"


def test_a_tools_threads_are_left_behind(install):
    install(f'{sys.executable} -c "{WITH_A_THREAD}" "$4"')
    with pytest.raises(KprobeError, match="status 3: error: refused None"):
        nsight.run_ncu(TASK, Options())
    assert Path("notes.txt").read_text() == "mine"


def test_a_profiler_that_fails_is_tried_unconfined_only_where_that_is_allowed(install):
    install('"$@"')
    with pytest.raises(KprobeError, match="status 3: error: written None"):
        nsight.run_ncu(TASK, Options(allow_unconfined=True))
