"""Faults that need one dimension to be long, in problems whose declared size is out of the emulator's reach."""

import pytest

from kprobe.batch import Session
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
    with Session(Options(device="cpu", fuzz=4, lint=False, jobs=1)) as opened:
        yield opened


@pytest.mark.parametrize(
    ("covered", "rows", "verdict"),
    [
        ("5000", 1024, "pass"),
        ("3000", 1024, "wrong"),
        ("300 * len(x)", 1024, "fragile"),
        ("3000", 2048, "inconclusive"),
    ],
    ids=["right", "stops short", "built for the declared proportions", "those are out of reach"],
)
def test_each_long_dimension_is_tried_alone(session, tmp_path, covered, rows, verdict):
    (tmp_path / "reference.py").write_text(REFERENCE.format(rows=rows))
    (tmp_path / "candidate.py").write_text(CANDIDATE.format(covered=covered))
    task = Task(str(tmp_path / "candidate.py"), str(tmp_path / "reference.py"), python_path=(str(SOFTMAX),))
    result = session.judge_one(task)
    assert result.verdict == verdict, result.summary
    largest_stand_in = result.coverage.smaller_sizes[0]
    assert largest_stand_in["cols"] < 3000
    if verdict == "pass":
        assert result.summary.endswith("the declared size is out of reach")
        assert {"rows": 8} in result.coverage.smaller_sizes
