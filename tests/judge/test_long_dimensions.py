"""Faults that need one dimension to be long, in problems whose declared size is out of the emulator's reach."""

import pytest

from kprobe.batch import JudgePool
from kprobe.model.options import Options, Task
from tests.judge.test_sizes import SOFTMAX

# The product only adds to the cost, so that a few elements are already out of reach.
REFERENCE = """import torch

class Model(torch.nn.Module):
    def forward(self, x):
        x @ x.T
        return x.softmax(1)

rows, cols = {rows}, 4096

def get_inputs():
    return [torch.rand(rows, cols)]

def get_init_inputs():
    return []
"""
CANDIDATE = """import shelf

class ModelNew(shelf.nn.Module):
    def forward(self, x):
        y = shelf.ext.softmax(x, x, x, shelf.NO_WEIGHTS, 32)
        y[:, {covered}:] = 0
        return y
"""


@pytest.fixture(scope="module")
def session():
    with JudgePool(Options(device="cpu", fuzz=4, lint=False, jobs=1)) as opened:
        yield opened


def judge(session, folder, reference, candidate):
    (folder / "reference.py").write_text(reference)
    (folder / "candidate.py").write_text(candidate)
    task = Task(str(folder / "candidate.py"), str(folder / "reference.py"), python_path=(str(SOFTMAX),))
    return session.judge_one(task)


@pytest.mark.parametrize(
    ("covered", "rows", "verdict"),
    [
        ("5000", 1024, "pass"),
        ("3000", 1024, "wrong"),
        ("300 * len(x)", 1024, "fragile"),
        ("3000", 1 << 15, "wrong"),
        ("300 * len(x)", 1 << 15, "fragile"),
    ],
    ids=[
        "right",
        "stops short",
        "built for the declared proportions",
        "stops short in a shorter batch",
        "right in a shorter batch",
    ],
)
def test_each_long_dimension_is_tried_alone(session, tmp_path, covered, rows, verdict):
    result = judge(session, tmp_path, REFERENCE.format(rows=rows), CANDIDATE.format(covered=covered))
    assert result.verdict == verdict, result.summary
    largest_stand_in = result.coverage.smaller_sizes[0]
    assert largest_stand_in["cols"] < 3000
    if verdict == "pass":
        assert result.summary.endswith("the declared size is out of reach")
        assert {"rows": 8} in result.coverage.smaller_sizes


def test_a_length_that_is_a_product_of_sizes_is_no_pass(session, tmp_path):
    reference = REFERENCE.format(rows="32, 4096").replace(
        "rows, cols = 32, 4096, 4096", "batch, rows, cols = 32, 4096, 1024"
    )
    reference = reference.replace("x @ x.T", "x = x.flatten(0, 1)").replace("rand(rows", "rand(batch, rows")
    candidate = CANDIDATE.replace("y = ", "x = x.flatten(0, 1)\n        y = ").replace(":, {covered}:", "65535:")
    result = judge(session, tmp_path, reference, candidate)
    assert result.verdict == "inconclusive", result.summary
    assert "out of this device's reach, and at cols=8" in result.summary


@pytest.mark.parametrize(
    ("setting", "check"),
    [("", "x.shape[1] % (64 * 64) == 0"), ("window = 1024\n", "x.shape[1] // int('1024') == 4")],
    ids=["a product of its own numbers", "a ratio to the reference's"],
)
def test_a_stand_in_that_breaks_an_unnamed_multiple_convicts_nobody(session, tmp_path, setting, check):
    candidate = CANDIDATE.format(covered=5000).replace("y = ", f"assert {check}\n        y = ")
    result = judge(session, tmp_path, REFERENCE.format(rows=1024) + setting, candidate)
    assert result.verdict == "pass", result.summary
