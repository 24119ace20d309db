"""Candidates that hold the reference's random weights in other ways."""

from pathlib import Path

import pytest

from kprobe.batch import JudgePool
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
    with JudgePool(Options(device="cpu", fuzz=8, lint=False, jobs=1, own_weights=request.param)) as opened:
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


RAMP = "torch.arange(cols) / 50"


@pytest.mark.parametrize(
    ("ours", "theirs", "use", "verdict"),
    [
        (RAMP, "torch.arange(cols) * 0.02", "self.table", "pass"),
        (RAMP, "torch.arange(cols) / 25", "self.table / 2", "pass"),
        (RAMP, "torch.arange(cols) / 25", "self.table", "wrong"),
        ("torch.randn(cols)", "torch.randn(2, cols)[1]", "self.table", "pass"),
    ],
    ids=["the same table", "another table, rightly used", "a wrong table", "a drawn buffer is a weight"],
)
def test_a_candidate_keeps_the_tables_that_it_computes(session, tmp_path, ours, theirs, use, verdict):
    reference = (SOFTMAX / "reference.py").read_text().replace("self.shift,", "self.table,")
    shift = "self.shift = nn.Parameter(torch.zeros(cols))"
    (tmp_path / "reference.py").write_text(reference.replace(shift, f"self.register_buffer('table', {ours})"))
    candidate = CANDIDATE.format(
        first=("gain", "torch.ones(cols)"), second=("shift", ""), arguments=f"self.gain, {use}"
    )
    candidate = candidate.replace("self.shift = nn.Parameter()", f"self.register_buffer('table', {theirs})")
    (tmp_path / "candidate.py").write_text(candidate)
    task = Task(str(tmp_path / "candidate.py"), str(tmp_path / "reference.py"), python_path=(str(SOFTMAX),))
    result = session.judge_one(task)
    assert result.verdict == verdict, result.summary
