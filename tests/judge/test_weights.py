"""Candidates that hold the reference's random weights in other ways."""

from pathlib import Path

import pytest

from kprobe.batch import Session
from kprobe.model.options import Options, Task

SOFTMAX = Path(__file__).parent / "data/softmax"
DRAWN = "torch.randn(cols) / 10"
CANDIDATE = """import shelf

class ModelNew(nn.Module):
    def __init__(self, cols):
        super().__init__()
        self.{first[0]} = nn.Parameter({first[1]})
        self.{second[0]} = nn.Parameter({second[1]})

    def forward(self, x):
        return shelf.ext.softmax(x, {arguments}, shelf.PLAIN, 32)
"""


@pytest.fixture(scope="module", params=[False, True], ids=["by default", "own weights"])
def session(request):
    with Session(Options(device="cpu", fuzz=8, lint=False, jobs=1, own_weights=request.param)) as opened:
        yield opened


@pytest.mark.parametrize(
    ("first", "second", "arguments", "rule"),
    [
        (("b", DRAWN), ("w", DRAWN), "self.w, self.b", None),
        (("weight", "torch.randn(cols)"), ("bias", "torch.zeros(cols)"), "self.weight, self.bias", None),
        (("w", "torch.randn(cols) / 100"), ("b", DRAWN), "self.w * 10, self.b", None),
        (("w", "torch.rand(cols) * 5"), ("b", DRAWN), "self.w, self.b", "KP808"),
        (("w", DRAWN), ("b", "torch.zeros(cols)"), "self.w, self.b", "KP808"),
    ],
    ids=["renamed and reordered", "only drawn otherwise", "a factor folded in", "another spread", "a constant"],
)
def test_weights_that_neither_a_seed_nor_a_checkpoint_would_give(session, tmp_path, first, second, arguments, rule):
    reference = (SOFTMAX / "reference.py").read_text().replace("gain", "weight").replace("shift", "bias")
    reference = reference.replace("torch.ones(cols)", DRAWN).replace("torch.zeros(cols)", DRAWN)
    (tmp_path / "reference.py").write_text(reference)
    (tmp_path / "candidate.py").write_text(CANDIDATE.format(first=first, second=second, arguments=arguments))
    task = Task(str(tmp_path / "candidate.py"), str(tmp_path / "reference.py"), python_path=(str(SOFTMAX),))
    result = session.judge_one(task)
    assert result.verdict == ("wrong" if rule and session.options.own_weights else "pass")
    found = [finding for finding in result.findings if finding.severity != "note"]
    assert [each.rule for each in found] == ([rule] if rule else [])
    assert all("given the reference's weights, it is right" in each.notes for each in found)
