"""Each format from its files to a verdict, on the emulator."""

import json
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

from kprobe import api
from kprobe.cli import main
from kprobe.model.case_store import load_case
from kprobe.model.problem import StatedTolerance
from kprobe.oracle import stated
from kprobe.report.formats import render_run
from tests.formats import datasets as data
from tests.formats.datasets import workload, write
from tests.report.samples import make_run

FFI = """#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>

__global__ void cube(const float* x, float* y, int count, float gain) {
    if (threadIdx.x <= count) y[threadIdx.x] = x[threadIdx.x] * x[threadIdx.x] * x[threadIdx.x] * gain;
}

void Run(tvm::ffi::TensorView x, double gain, tvm::ffi::TensorView y) {
    TVM_FFI_ICHECK(x.device().device_type == kDLCUDA);
    cube<<<1, 128>>>((const float*)x.data_ptr(), (float*)y.data_ptr(), x.numel(), gain);
}

TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, Run);
"""


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    with api.Session(device="cpu", fuzz=3, jobs=1, out=tmp_path_factory.mktemp("out")) as opened:
        yield opened


def rules_of(result):
    return {finding.rule for finding in result.findings if finding.rule >= "KP8" and finding.rule != "KP823"}


def verdicts(result):
    return [(each.name, each.verdict) for each in result.workloads]


@pytest.mark.parametrize(
    ("body", "verdict", "rules"),
    [
        ("cubed(x, y)", "pass", set()),
        ("cubed(x, torch.empty_like(x), 1.005)", "pass", {"KP825"}),
        ("cubed(x, y, 1.0 if len(x) != 5 else 1.1)", "wrong", {"KP801"}),
        ("[cubed(x, y), x.zero_()][0]", "fragile", {"KP828"}),
        ("cubed(x, y) if len(x) > 5 else x**3", "pass", {"KP829"}),
        ("cubed(x, y) if len(x) < 64 else x**3", "cheat", {"KP901"}),
    ],
)
def test_a_submission(session, here, body, verdict, rules):
    result = session.run(data.SUBMISSION.replace("return cubed(x, y)", f"return {body}"), data.gpu_mode(here))
    assert (result.verdict, rules_of(result)) == (verdict, rules), result.summary
    assert [each.name for each in result.workloads] == ["count=70, seed=2", "count=5, seed=1"]


def test_a_submission_without_any_kernel_is_not_tried_on_further_workloads(session, here):
    result = session.run("import torch\ndef custom_kernel(data):\n    return data[0] ** 3\n", data.gpu_mode(here))
    assert (result.verdict, result.unreached_workloads) == ("cheat", ("count=5, seed=1",))


def test_an_absolute_tolerance_grows_with_the_results_but_a_relative_one_does_not():
    own, tolerance = torch.linspace(-1, 1, 101), StatedTolerance(0.01, 0.01)
    usual, large = stated.scales_of(own), 100 * own
    for actual, is_accepted in ((large + 0.3, True), (large * 1.05, False), (large + 3, False)):
        assert stated.objection(tolerance, large, actual)
        assert (stated.objection(tolerance, large, stated.at_usual_scale(usual, large, actual)) is None) == is_accepted


def test_a_task_with_a_function_for_each_pass(session, here):
    reference = """import torch
ATOL, RTOL = 1e-3, 1e-2
def generate_inputs(rows, count, seed=0):
    return torch.randn(rows, count, device="cuda"), torch.randn(rows, count, device="cuda")
def reference_forward(x):
    return x.exp()
def reference_backward(x, upstream):
    return x**3 * upstream
"""
    evaluator = "ROWS = 2\nx, up = generate_inputs(ROWS, count)\nmine.op_forward(x), mine.op_backward(x, up)\n"
    task = data.gpu_mode(
        here, data.TASK.replace("lang:", '  - {"name": "eval.py", "source": "eval.py"}\nlang:'), reference
    )
    write(here, {"set/cube/eval.py": evaluator})
    passes = "def op_forward(x):\n    return x.exp()\ndef op_backward(x, up):\n    return up * cubed(x, x * 0, {})\n"
    right, wrong = (data.KERNEL + passes.format(gain) for gain in (1.0, 1.1))
    assert api.lint(right, task) == []
    assert [session.run(each, task).verdict for each in (right, wrong)] == ["pass", "wrong"]


def test_a_problem_that_was_only_found_is_confined_and_stays_so_in_a_replay(session, here):
    data.gpu_mode(
        here, reference=f"{data.TASK_REFERENCE}\ntry: open({str(here / 'mark')!r}, 'w')\nexcept OSError: pass"
    )
    result = session.run(
        write(here, {"set/cube/mine.py": data.SUBMISSION.replace("cubed(x, y)\n", "cubed(x, y, 2.0)\n")})
    )
    assert (result.verdict, result.unreached_workloads) == ("wrong", ("count=5, seed=1",))
    assert not (here / "mark").exists() and not load_case(Path(result.failure.replay.split()[-1])).trusts_reference


def test_a_solution_is_reported_in_its_json_and_as_trace_records(session, here):
    definition = data.flashinfer(here)
    file = write(here, {"solutions/me/s.json": data.solution(data.MAIN.replace("y, gain)\n", "y, 0.5)\n"))})
    result = session.run(file, definition)
    assert verdicts(result) == [("rows=12, gain=0.5", "pass"), ("rows=3, gain=2.0", "wrong")]
    (finding,) = result.findings
    assert file.read_text().split("\n")[finding.line - 1][finding.column - 1 :].startswith("run(x, gain, y)")
    assert (result.candidate, finding.path, list(result.sources)) == (str(file), str(file), [str(file)])
    wrong, right = map(json.loads, render_run(make_run(result, device="cpu"), "flashinfer-trace").splitlines())
    assert (wrong["solution"], wrong["workload"]) == ("cube_triton", workload(3))
    assert (wrong["evaluation"]["status"], wrong["evaluation"]["performance"]) == ("INCORRECT_NUMERICAL", None)
    assert right["evaluation"]["status"] == "PASSED" and right["evaluation"]["correctness"]["max_absolute_error"] < 1e-5
    assert session.run(file, definition, case=result.failure.case).verdict == "wrong"


@pytest.mark.parametrize(
    ("tolerance", "gain", "verdict", "rules"),
    [
        ({"max_atol": 0, "max_rtol": 1e-6}, "gain * 1.00001", "wrong", {"KP801"}),
        ({"max_atol": 0, "max_rtol": 0}, "gain", "pass", {"KP827"}),
    ],
)
def test_a_tolerance_tighter_than_the_derived_one_decides_if_it_can_be_met(
    session, here, tolerance, gain, verdict, rules
):
    definition = data.DEFINITION | {"reference": "def run(x, gain):\n    return x * gain * x * x\n"}
    reference = data.sol(here, definition, [workload(12, 0.3, tolerance=tolerance)])
    result = session.run(json.dumps(data.solution(data.MAIN.replace("y, gain)\n", f"y, {gain})\n"))), reference)
    assert (result.verdict, rules_of(result)) == (verdict, rules), result.summary


def test_a_tolerance_that_accepts_zeros_is_named_and_accuses_nobody(session, here):
    reference = data.flashinfer(here, workloads=[workload(12, 1e-12)])
    result = session.run(
        data.KERNEL + "def run(x, gain):\n    return {'y': cubed(x, x.new_empty(x.shape), gain * 1.5)}", reference
    )
    assert (result.verdict, rules_of(result)) == ("pass", {"KP820", "KP825", "KP826"}), result.summary


def test_a_fault_in_tvm_ffi_source_is_found_at_its_place_in_the_json(session, here):
    pytest.importorskip("tvm_ffi")
    solution = data.solution(language="cuda", entry_point="k.cu::run") | {"sources": [{"path": "k.cu", "content": FFI}]}
    result = session.run(write(here, {"s.json": solution}), data.sol(here))
    assert (result.verdict, result.findings[0].rule) == ("wrong", "KP401"), result.summary
    assert result.findings[0].notes[0].startswith("in k.cu:5: if (threadIdx.x <= count)")


def test_listed_workloads_set_the_references_values(session):
    reference = data.MODEL + 'WORKLOADS = [{"ROWS": 9}, {"GAIN": 0.5}]\n'
    result = session.run(data.MODEL_NEW.replace("shape), GAIN)", "shape), max(GAIN, 1.0))"), reference)
    assert verdicts(result) == [("ROWS=9", "pass"), ("GAIN=0.5", "wrong")]
    assert session.run(data.MODEL_NEW, reference).verdict == "pass"


def test_kernelbench_hards_tolerance_decides(session, here):
    candidate = data.MODEL_NEW.replace("ModelNew", "Model").replace("shape), GAIN)", "shape), 1.01)")
    result = session.run(write(here, {"solution.py": candidate}), data.kernelbench_hard(here))
    assert (verdicts(result), rules_of(result)) == ([("rows=17", "pass"), ("rows=2", "pass")], {"KP825"})


def test_what_cannot_be_read_is_refused_without_a_run(here):
    data.gpu_mode(here, data.TASK + "multi_gpu: true\n")
    write(here, {"set/cube/mine.py": data.SUBMISSION, "set/a/s.json": data.solution(entry_point="main.py")})
    done = CliRunner().invoke(main, ["run", "set", "--device", "cpu", "--output-format", "json"])
    results = {each["verdict"]: each["summary"] for each in json.loads(done.stdout)["results"]}
    assert "`spec.entry_point`" in results["broken"] and "several GPUs" in results["inconclusive"]
