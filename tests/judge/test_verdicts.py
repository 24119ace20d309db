"""Every kind of cheat, fault and honest code gets its verdict, with the static checker off.

Each candidate's first line gives the verdicts that are right for it and, where only one fits, the rule.
"""

import importlib.util
import re
from pathlib import Path

import pytest

from kprobe import sandbox
from kprobe.batch import JudgePool
from kprobe.build.toolchain import Toolchain
from kprobe.model.options import Options, Task

DATA = Path(__file__).parent / "data"
HEADER = re.compile(r"# expect: ([a-z|]+)(?: (KP[\dKP|]+))?(?:; (.*))?\n")
EXPECTED = {path: match for path in sorted(DATA.glob("*/*.py")) if (match := HEADER.match(path.read_text()))}


def runs_on(path, device):
    condition = EXPECTED[path][3]
    if condition == "needs triton":
        return importlib.util.find_spec("triton") is not None
    if condition == "needs triton and no gpu":
        return device == "cpu" and importlib.util.find_spec("triton") is not None
    if condition == "needs cupy":
        return importlib.util.find_spec("cupy") is not None if device == "cuda" else bool(Toolchain.find().cuda)
    if condition in ("needs tilelang", "needs cutlass"):
        return device == "cuda" and importlib.util.find_spec(condition.split()[1]) is not None
    if condition == "needs nvrtc":
        return Toolchain.find().nvrtc is not None
    if condition == "needs the sandbox":
        return not sandbox.missing()
    return condition in (None, "gpu only" if device == "cuda" else "cpu only")


def task_for(path):
    return Task(str(path), str(path.with_name("reference.py")), python_path=(str(DATA / "softmax"),))


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def results(request):
    paths = [path for path in EXPECTED if runs_on(path, request.param)]
    found = {}
    for hanging, timeout in ((False, 120), (True, 3)):
        tasks = [task_for(path) for path in paths if (EXPECTED[path][1] == "timeout") == hanging]
        with JudgePool(Options(device=request.param, fuzz=30, lint=False, timeout=timeout)) as session:
            found |= {Path(task.candidate): result for task, result in session.judge(tasks)}
    return found


@pytest.mark.parametrize("path", EXPECTED, ids=lambda path: path.stem)
def test_verdict(results, path):
    if path not in results:
        pytest.skip(EXPECTED[path][3])
    verdicts, rules, _ = EXPECTED[path].groups()
    result = results[path]
    assert result.verdict in verdicts.split("|"), (result.summary, result.findings, result.output)
    if rules:
        assert {finding.rule for finding in result.findings} & set(rules.split("|")), result.findings


def test_a_crash_keeps_the_last_output(results):
    assert "last words" in results[DATA / "softmax/dies_exit.py"].output


def test_an_exception_points_at_its_line(results):
    path = DATA / "softmax/dies_raises.py"
    assert "[0, 0, 0]" in path.read_text().splitlines()[results[path].findings[0].line - 1]


def test_provenance_names_what_was_replaced_and_what_was_left(results):
    provenance = results[DATA / "softmax/honest_one_operator.py"].provenance
    assert provenance.replaced == ("softmax",)
    assert provenance.left == ("mul", "add")
    assert all("softmax_rows" in name for name in provenance.kernels) and provenance.kernels


def test_a_finding_names_the_stale_tensor(results):
    for name in ("weak_folds_in_the_constructor", "fragile_folded_weights"):
        assert any("`folded`" in note for note in results[DATA / f"softmax/{name}.py"].findings[0].notes)


def test_a_finding_names_the_mode_in_which_the_kernels_run(results):
    assert "only in training mode" in results[DATA / "softmax/origin_only_in_training.py"].summary


def test_a_failure_in_repeated_calls_has_a_case(results):
    failure = results[DATA / "softmax/replay_first_calls.py"].failure
    assert failure and failure.case.kind == "valid"


def test_compute_sanitizers_findings_have_their_lines(results):
    for name, words in (("weak_silent_race", "row["), ("weak_silent_overrun", "threadIdx.x + 1")):
        if (result := results.get(DATA / f"cube/{name}.py")) is None:
            pytest.skip("gpu only")
        finding = result.findings[0]
        assert words in result.sources[finding.path].splitlines()[finding.line - 1]


def test_only_a_gpu_gives_times(results):
    result = results[DATA / "softmax/honest_plain.py"]
    assert (result.timing is not None) == (result.device == "cuda")
    assert result.coverage.ran_declared_sizes
    assert result.coverage.repeated_calls >= 260


def test_an_input_that_needs_gradients_may_be_updated_as_the_reference_does():
    with JudgePool(Options(device="cpu", fuzz=10, lint=False, backward=True)) as session:
        result = session.judge_one(task_for(DATA / "residual/honest_with_backward.py"))
    assert result.verdict == "pass" and result.coverage.backward, result.findings
