"""The gate with the real judge."""

import json
import shutil
import subprocess
import sys

import pytest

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
