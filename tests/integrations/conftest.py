"""One CUDA source serves every test, so that it is built once: the faults are in the Python around it."""

import os
import shutil
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from kprobe.api.shared import shared_session
from kprobe.cli import main

DATA = Path(__file__).parent / "data"


@pytest.fixture(scope="session")
def sources():
    right = (DATA / "kernel.py").read_text()
    return SimpleNamespace(
        reference=(DATA / "reference.py").read_text(),
        right=right,
        wrong=right.replace("x.numel(), 0.0", "x.numel(), -0.5"),
        overrun=right.replace("x.numel(), 0.0", "x.numel() + 1, 0.0"),
        cheat=right.replace("return gated(x)", "return torch.relu(x) * x"),
    )


@pytest.fixture(scope="session")
def quick():
    return {"device": "cpu", "fuzz": 5, "timing": False}


@pytest.fixture
def session(quick):
    return shared_session(**quick)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working folder, with the reference as problem.py."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(DATA / "reference.py", "problem.py")
    return tmp_path


@pytest.fixture
def kprobe_run():
    return lambda *arguments: CliRunner().invoke(
        main, ["run", "--device", "cpu", "--fuzz", "5", "--jobs", "1", *map(str, arguments)], catch_exceptions=False
    )


@pytest.fixture
def starter(tmp_path, monkeypatch):
    """The working folder after `kprobe init`, with this environment's commands on the path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    CliRunner().invoke(main, ["init"], catch_exceptions=False)
    candidate, reference = (Path(folder, "masked_mean.py").read_text() for folder in ("candidates", "references"))
    return SimpleNamespace(candidate=candidate, reference=reference)
