"""The commands of the page on libraries, in their order."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kprobe.model.store import RunStore
from tests.conftest import ROOT

pytest.importorskip("triton")
IDENTITY = {f"GIT_{role}_{part}": "test" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = shutil.copytree(ROOT / "examples/library", tmp_path_factory.mktemp("tutorial") / "library")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/libraries.md").read_text(), re.DOTALL)
    *before, last = (shell(folder, block) for block in blocks)
    assert [each.stdout + each.stderr for each in before if each.returncode] == []
    return folder, before[-1].stdout, last


def shell(folder, script):
    environment = os.environ | IDENTITY | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    environment = {name: value for name, value in environment.items() if not name.startswith("PYTEST_")}
    return subprocess.run(["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)


def test_both_operators_pass_and_every_kernel_is_reached(library):
    folder, printed, _ = library
    assert "2 candidates: 2 pass" in printed
    tracefile = (folder / "kernels.info").read_text()
    assert "SF:rowkernels/total.py" in tracefile and "FNDA:1,long_rows" in tracefile and ",0\n" not in tracefile


def test_the_gate_is_red_and_points_at_the_kernel(library):
    folder, _, gate = library
    assert gate.returncode == 1, gate.stdout + gate.stderr
    run = RunStore(folder / "reports").load()
    ((finding, *_),) = (result.findings for result in run.results)
    assert "def long_rows" in (folder / finding.path).read_text().splitlines()[finding.line - 1]
    assert run.commit == shell(folder, "git rev-parse HEAD").stdout.strip() + "-dirty"
    assert any("skipped: gate." in note for note in run.comparison.notes)
    assert len(list((folder / "reports/base-verdicts").iterdir())) == 1


def test_a_change_outside_the_package_is_gated_at_once(library):
    gate = shell(library[0], "git stash -q; echo Hello > README.md; kprobe gate --base main --out other; git stash pop")
    assert gate.returncode == 0 and "does not touch 2 operators" in gate.stdout, gate.stdout + gate.stderr


def test_an_overwritten_input_must_be_declared(library):
    script = "sed -i 's/mutates = .*/mutates = [0]/' pyproject.toml; kprobe run gate --fuzz 2 --out other"
    assert "it changes input 1" in shell(library[0], script).stdout
