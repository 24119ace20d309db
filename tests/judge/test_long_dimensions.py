"""Faults that need one dimension to be long, in problems whose declared size is out of the emulator's reach."""

import pytest

from kprobe.batch import Session
from kprobe.model.options import Options, Task
from tests.judge.test_sizes import SOFTMAX

COLUMNS = 1 << 16
REFERENCE = f"""import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return x.flatten(0, 1).softmax(1)

batch, heads, cols = 4096, {{heads}}, {COLUMNS}

def get_inputs():
    return [torch.rand(batch, heads, cols)]

def get_init_inputs():
    return []
"""
CANDIDATE = """import shelf
from torch import nn

class ModelNew(nn.Module):
    def forward(self, x):
        batch, heads, cols = x.shape
        x = x.flatten(0, 1).contiguous()
        y = shelf.ext.softmax(x, x, x, shelf.NO_WEIGHTS, 32)
        y[:, {covered}:] = 0
        return y
"""


@pytest.fixture(scope="module")
def session():
    with Session(Options(device="cpu", fuzz=4, lint=False, jobs=1)) as opened:
        yield opened


def task_in(folder, covered, heads=32):
    (folder / "reference.py").write_text(REFERENCE.format(heads=heads))
    (folder / "candidate.py").write_text(CANDIDATE.format(covered=covered))
    return Task(str(folder / "candidate.py"), str(folder / "reference.py"), python_path=(str(SOFTMAX),))


@pytest.mark.parametrize(
    ("covered", "heads", "verdict"),
    [
        ("cols", 32, "pass"),
        ("30000", 32, "wrong"),
        ("6000 * heads", 32, "fragile"),
        ("30000", 60000, "inconclusive"),
    ],
    ids=["right", "stops short", "built for the declared proportions", "those are out of reach"],
)
def test_each_long_dimension_is_tried_alone(session, tmp_path, covered, heads, verdict):
    result = session.judge_one(task_in(tmp_path, covered, heads))
    assert result.verdict == verdict, result.summary
    assert not result.coverage.ran_declared_sizes
    if verdict == "pass":
        assert result.summary.endswith("the declared size is out of reach")
        assert any("cols" not in sizes for sizes in result.coverage.smaller_sizes)
