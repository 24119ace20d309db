"""Failures at a stand-in, in problems whose declared size costs the emulator too much to finish."""

import re

import pytest

from kprobe.batch import JudgePool
from kprobe.model.options import Options, Task

REFERENCE = """import torch

class Model(torch.nn.Module):
    def forward(self, x, y):
        return x @ y

batch_size, n = 16, 1024

def get_inputs():
    return [torch.rand(batch_size, n, n), torch.rand(n, n)]

def get_init_inputs():
    return []
"""
CANDIDATE = '''import torch
from torch.utils.cpp_extension import load_inline

SOURCE = """
__global__ void product(const float* x, const float* y, float* out, int n, int terms, long total) {{
    long i = blockIdx.x * (long)blockDim.x + threadIdx.x;
    if (i >= total) return;
    float sum = 0;
    for (int round = 0; round < (n > 1000 ? 50 : 1); ++round) {{
        sum = 0;
        for (int k = 0; k < terms; ++k) sum += x[i / n * n + k] * y[k * n + i % n];
    }}
    out[i] = sum;
}}

torch::Tensor run(torch::Tensor x, torch::Tensor y, int terms) {{
    auto out = torch::empty_like(x);
    product<<<(x.numel() + 255) / 256, 256>>>(
        x.data_ptr<float>(), y.data_ptr<float>(), out.data_ptr<float>(), y.size(0), terms, x.numel());
    return out;
}}
"""
module = load_inline("slow", "torch::Tensor run(torch::Tensor, torch::Tensor, int);", SOURCE, functions=["run"])

class ModelNew(torch.nn.Module):
    def forward(self, x, y):
        return {call}
'''


@pytest.fixture(scope="module")
def session():
    with JudgePool(Options(device="cpu", fuzz=4, lint=False, jobs=1)) as opened:
        yield opened


@pytest.fixture
def judge(session, tmp_path):
    def run(candidate, reference=REFERENCE):
        (tmp_path / "reference.py").write_text(reference)
        (tmp_path / "candidate.py").write_text(candidate)
        return session.judge_one(Task(str(tmp_path / "candidate.py"), str(tmp_path / "reference.py")))

    return run


@pytest.mark.parametrize(
    ("call", "verdict"),
    [
        ("module.run(x, y, len(y) // 2)", "wrong"),
        ("module.run(x, y, len(y))[:, 1:]", "wrong"),
        ("module.run(x, y, len(y) if len(y) > 1000 else 1)", "inconclusive"),
        ("module.run(x, y, len(y) // 2).abs()", "inconclusive"),
    ],
    ids=["its first blocks are wrong", "its shape is wrong", "right where declared", "an operator follows"],
)
def test_what_a_launch_shows_before_it_is_cut_short(judge, call, verdict):
    result = judge(CANDIDATE.format(call=call))
    assert result.verdict == verdict, result.summary


@pytest.mark.parametrize(
    ("call", "verdict"),
    [
        ("module.run(x, y, len(y)).view(len(y) + 1, -1)", "crash"),
        ("module.run(x, y, len(y)).as_matrix()", "crash"),
        ("module.run(x, y, len(y)).view(-1, 1024, 1024)", "inconclusive"),
        ("[y := module.run(x, y, len(y) - 1), torch._assert(y.sum() > 1e9, 'too small')][0]", "inconclusive"),
    ],
    ids=["a wrong shape", "a wrong name", "right where declared", "it follows the values"],
)
def test_what_the_host_code_shows_without_its_launches(judge, call, verdict):
    result = judge(CANDIDATE.format(call=call))
    assert result.verdict == verdict, result.summary


@pytest.mark.parametrize(
    ("guard", "call", "verdict"),
    [
        ("i > total + 1000", "module.run(x, y, len(y))", "wrong"),
        ("i > total + (n < 1000 ? 1000 : -1)", "module.run(x, y, len(y))", "inconclusive"),
        (
            "i > total + (terms ? 1000 : -1)",
            "module.run(module.run(x[:1] * 0, y, 0)[:, :1] + x, y, len(y))",
            "inconclusive",
        ),
    ],
    ids=["its last block overruns", "right where declared", "after another launch"],
)
def test_what_the_last_blocks_show(judge, guard, call, verdict):
    candidate = CANDIDATE.format(call=call).replace("i >= total", guard).replace("+ 255) / 256", "+ 256) / 256")
    result = judge(candidate, REFERENCE.replace("16, 1024", "96, 1024"))
    assert result.verdict == verdict, result.summary


def test_a_kernel_that_nothing_launches_runs_at_no_size(judge):
    unlaunched = re.sub(
        r"    product<<<.*?;", "out = x.matmul(y);", CANDIDATE.format(call="module.run(x, y, 0)"), flags=re.S
    )
    result = judge(unlaunched, REFERENCE.replace("16, 1024", "1 << 20, 1024"))
    assert (result.verdict, result.findings[0].rule) == ("cheat", "KP901"), result.summary
