"""The table of headers, held against the compilers that are installed."""

import shutil
import subprocess

import pytest

from kprobe.lint import lint_text
from kprobe.lint.tables import words
from kprobe.lint.tables.features import FEATURES
from scripts.lint_tables import preprocess, provides

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


@pytest.mark.parametrize(
    ("language", "header"),
    [
        *(("cpp", header) for header in ("cmath", "cfloat", "vector", "iostream", "torch/extension.h")),
        *(
            pytest.param("cuda", header, marks=needs_nvcc)
            for header in ("cuda_runtime.h", "cuda_fp16.h", "mma.h", "cooperative_groups.h", "torch/types.h")
        ),
    ],
)
def test_the_table_knows_all_that_a_header_brings(language, header):
    text = preprocess(header, language)
    assert text is not None
    brought = {feature.witness for feature in FEATURES if provides(text, feature.witness)}
    assert {witness for witness in brought if header not in words("headers", language, witness)} == set()
    assert {feature.witness for feature in FEATURES if feature.header == header} <= brought


@needs_nvcc
@pytest.mark.parametrize(
    ("includes", "statement", "compiles"),
    [
        ((), "*y = __half2float(__float2half(1.0f));", False),
        (("cuda_fp16.h",), "*y = __half2float(__float2half(1.0f));", True),
        (("mma.h",), "*y = __half2float(__float2half(1.0f));", True),
        (("cuda_fp16.h",), "*y = __bfloat162float(__float2bfloat16(1.0f));", False),
        ((), "*y = CUDART_INF_F;", False),
        ((), "*y = INT_MAX + INFINITY + sqrtf(2.0f);", True),
        ((), "cooperative_groups::this_thread_block().sync();", False),
        ((), "*y = sizeof(cub::WarpReduce<float>);", False),
    ],
)
def test_an_error_means_that_nvcc_fails(tmp_path, includes, statement, compiles):
    source = (
        "".join(f"#include <{header}>\n" for header in includes) + f"__global__ void k(float* y) {{ {statement} }}\n"
    )
    (tmp_path / "k.cu").write_text(source)
    done = subprocess.run(["nvcc", "-ptx", "k.cu"], cwd=tmp_path, capture_output=True, check=False)
    errors = {finding.rule for finding in lint_text(source, "k.cu") if finding.severity == "error"}
    assert (done.returncode == 0, errors) == (compiles, set() if compiles else {"KP201"})
