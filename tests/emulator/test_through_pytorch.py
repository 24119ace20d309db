"""Whole candidates: dispatch macros, accessors, guards and streams, and Python that believes in a GPU."""

from pathlib import Path

import pytest

from kprobe.batch import JudgePool
from kprobe.build import Builder
from kprobe.model.errors import KprobeError
from kprobe.model.extension import BuildRequest, Source
from kprobe.model.options import Options, Task
from kprobe.model.verdict import is_accepted

DATA = Path(__file__).parent / "data" / "pytorch"


@pytest.fixture(scope="module")
def judge():
    with JudgePool(Options(device="cpu", fuzz=20, lint=False, jobs=1)) as session:
        yield lambda name, reference="reference.py": session.judge_one(Task(str(DATA / name), str(DATA / reference)))


def test_a_candidate_that_uses_all_of_them_passes_and_gets_no_speed(judge):
    result = judge("whole.py")
    assert result.verdict == "pass", result.findings
    assert (result.provenance.kernels, result.timing) == (("affine_kernel", "sum_kernel"), None)


def test_ptx_that_the_emulator_lacks_is_inconclusive_with_its_name_and_line(judge):
    result = judge("ptx.py")
    finding = result.findings[0]
    assert (result.verdict, finding.rule) == ("inconclusive", "KP811") and "PTX" in finding.message
    assert "asm(" in Path(finding.path).read_text().splitlines()[finding.line - 1]


@pytest.mark.usefixtures("builder_with_nvcc")
def test_kernels_and_graphs_that_are_made_at_run_time(judge, tmp_path):
    result = judge("at_run_time.py")
    assert is_accepted(result.verdict), result.findings
    assert set(result.provenance.kernels) == {"doubled", "sums", "add_one"}
    text, changed = (DATA / "at_run_time.py").read_text(), tmp_path / "changed.py"
    changed.write_text(text.replace("OVERRUN = 0", "OVERRUN = 1"))
    finding = judge(changed).findings[0]
    assert finding.rule == "KP401" and "// here" in text.splitlines()[finding.line - 1]
    changed.write_text(text.replace("cupy.asarray(x)", "cupy.asarray(x) * 1"))
    result = judge(changed)
    assert result.verdict == "inconclusive" and "computing with a CuPy array" in result.findings[0].message


def test_the_emulator_is_the_gpu_that_is_asked_for(tmp_path):
    (candidate := tmp_path / "asks.py").write_text(
        "import torch, triton\n"
        "print(torch.cuda.get_device_name(), triton.runtime.driver.active.get_current_target().arch)\n"
    )
    with JudgePool(Options(arch="sm_120", lint=False, jobs=1)) as session:
        result = session.judge_one(Task(str(candidate), str(DATA / "reference.py")))
    assert "RTX PRO 6000 (emulated) 120" in result.output
    with pytest.raises(KprobeError, match="--device cuda cannot go with it"):
        JudgePool(Options(arch="sm_120", device="cuda"))


def test_a_wasteful_kernel_is_judged_at_smaller_sizes(judge):
    result = judge("wasteful.py", "wasteful_reference.py")
    assert result.verdict == "pass", result.findings
    assert not result.coverage.ran_declared_sizes
    assert max(sizes["length"] for sizes in result.coverage.smaller_sizes) <= 1 << 14


@pytest.mark.parametrize(("first_line", "route"), [("", "fast"), ("#define EARLY 1", "stock")])
def test_what_pytorchs_headers_bring_under_nvcc_is_there_on_both_routes(first_line, route):
    kernel = "__global__ void lowest(float* y) { *y = -FLT_MAX + __half2float(at::Half(1.0f)); }"
    source = Source("cuda", f"{first_line}\n#include <torch/types.h>\n{kernel}\n")
    request = BuildRequest(name="lowest", sources=(source,), no_implicit_headers=True, is_python_module=False)
    built = Builder("cpu").build(request)
    assert getattr(built, "route", built) == route
