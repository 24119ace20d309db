"""The gate with the real judge."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kprobe import sandbox
from tests.conftest import ROOT


def gate(out, *arguments):
    command = [sys.executable, "-m", "kprobe", "gate", "--base", "HEAD", "--out", out, "--output-format", "json"]
    done = subprocess.run([*command, *arguments], capture_output=True, text=True)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def test_a_harmless_edit_passes_and_one_that_breaks_empty_rows_fails(checkout, row_means, tmp_path):
    checkout.commit(row_means)
    checkout.edit("candidates/row_mean.py", "class ModelNew", "# One thread to a row.\nclass ModelNew")
    status, document = gate(tmp_path / "out", "--device", "cpu", "--fuzz", "30")
    assert (status, document["results"][0]["verdict"]) == (0, "pass")
    assert "Speed was not gated" in document["comparison"]["notes"][0]

    checkout.edit("candidates/row_mean.py", "count ? sum / count : 0.0f", "sum / count")
    before = checkout.snapshot()
    status, document = gate(tmp_path / "out", "--device", "cpu", "--fuzz", "30")
    (change,) = document["comparison"]["changes"]
    assert (status, change["base_verdict"], change["verdict"]) == (1, "pass", "wrong")
    assert checkout.snapshot() == before


@pytest.mark.parametrize("folder", ['"include"', 'str(Path(__file__).parent.parent / "include")'])
def test_each_revision_compiles_its_own_shared_header(checkout, row_means, tmp_path, folder):
    mean = "count ? sum / count : 0.0f"
    candidate = "from pathlib import Path\n" + row_means["candidates/row_mean.py"].replace(mean, "mean_of(sum, count)")
    candidate = candidate.replace("__global__", '#include "means.cuh"\n__global__', 1)
    candidate = candidate.replace("functions=", f"extra_include_paths=[{folder}], functions=")
    header = f"__device__ float mean_of(float sum, int count) {{ return {mean}; }}\n"
    checkout.commit(row_means | {"candidates/row_mean.py": candidate, "include/means.cuh": header})
    checkout.edit("include/means.cuh", mean, "sum / count")
    status, document = gate(tmp_path / "out", "--device", "cpu", "--fuzz", "30")
    (change,) = document["comparison"]["changes"]
    assert (status, change["base_verdict"], change["verdict"]) == (1, "pass", "wrong")


def test_each_revision_imports_its_own_triton_library(checkout, tmp_path, monkeypatch):
    """The reference imports the library too, and the root on PYTHONPATH offers both sides the working tree's."""
    pytest.importorskip("triton")
    shutil.copytree(Path(__file__).parent / "data/library", checkout.root, dirs_exist_ok=True)
    checkout.commit({".env": "TOKEN=1", "references/answers.txt": "7"})
    checkout.edit("rownorm/kernels.py", "/ n_cols", "/ BLOCK_SIZE")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([".", str(ROOT)]))
    before = checkout.snapshot()
    status, document = gate(tmp_path / "out", "--device", "cpu", "--fuzz", "3")
    (change,) = document["comparison"]["changes"]
    assert (status, change["outcome"], change["base_verdict"], change["verdict"]) == (1, "worse", "pass", "wrong")
    assert checkout.snapshot() == before
    (result,) = document["results"]
    assert "rownorm/kernels.py" in result["sources"]
    assert sandbox.missing() or "can read: []" in result["output"]


@pytest.mark.gpu
def test_a_bug_in_the_example_package_is_caught(checkout, tmp_path):
    shutil.copytree(ROOT / "examples" / "package", checkout.root, dirs_exist_ok=True)
    checkout.commit()
    checkout.edit("csrc/rms_norm.cu", " * weight[i]", "")
    status, document = gate(tmp_path / "out", "--device", "cuda", "--fuzz", "30")
    worse, untouched = document["comparison"]["changes"]
    assert (status, worse["candidate"], worse["base_verdict"], worse["verdict"]) == (
        1,
        "candidates/rms_norm.py",
        "pass",
        "wrong",
    )
    assert (untouched["outcome"], untouched["time_ratio"]["median"]) == ("ok", pytest.approx(1, abs=0.05))
    assert all(result["libraries"] for result in document["results"])
