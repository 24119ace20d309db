"""What the worker makes of a call, without a compiler."""

import os
import runpy

import pytest
from torch.utils import cpp_extension

from kprobe.lint import examine
from kprobe.model.extension import BuildFailure, Diagnostic
from kprobe.worker.extensions import BuildError

FAILURE = BuildFailure("candidate", (Diagnostic("no"),))


@pytest.fixture
def request_of(intercepted):
    requests = []
    intercepted(lambda request: requests.append(request) or FAILURE)

    def request_of(function, *args, **kwargs):
        with pytest.raises(BuildError, match="Error building extension 'a': no") as raised:
            getattr(cpp_extension, function)("a", *args, **kwargs)
        assert raised.value.failure == FAILURE
        return requests[-1]

    return request_of


def test_an_inline_call_becomes_plain_data(request_of):
    request = request_of("load_inline", ["one", "two"], "three", functions="f", extra_cflags=[" -O3"], verbose=True)
    assert [(s.language, s.text) for s in request.sources] == [("cpp", "one"), ("cpp", "two"), ("cuda", "three")]
    assert (request.functions, request.extra_cflags) == ({"f": "f"}, ("-O3",))


def test_load_takes_local_includes_along(request_of, tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "a.cu").write_text('\ufeff#include "near.cuh"\r\n#include <vector>\r\n#include "absent.h"\r\n')
    (tmp_path / "near.cuh").write_text('#include <far.h>\n#include "near.cuh"')
    for name in ("far.h", "unused.h"):
        (tmp_path / "include" / name).touch()
    request = request_of("load", [tmp_path / "a.cu"], extra_include_paths=[str(tmp_path / "include")])
    found = [(source.language, source.path.removeprefix(str(tmp_path))) for source in request.sources]
    assert found == [("cuda", "/a.cu"), ("header", "/near.cuh"), ("header", "/include/far.h")]


def test_instructions_of_one_gpu_can_be_asked_for_through_the_environment(request_of, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.6;9.0")
    assert request_of("load_inline", "").extra_cuda_cflags == ()
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0a")
    assert request_of("load_inline", "").extra_cuda_cflags == ("-gencode=arch=compute_90a,code=sm_90a",)


@pytest.mark.parametrize("setting", [None, "9.0", "8.0;9.0a"])
@pytest.mark.parametrize(
    "line",
    ["", "os.environ['TORCH_CUDA_ARCH_LIST'] = '10.0a'", "os.environ.setdefault('TORCH_CUDA_ARCH_LIST', '9.0a')"],
)
def test_the_checker_foresees_the_very_request_that_the_worker_makes(intercepted, monkeypatch, tmp_path, setting, line):
    monkeypatch.setattr(os, "environ", os.environ | {"TORCH_CUDA_ARCH_LIST": setting or ""})
    if setting is None:
        del os.environ["TORCH_CUDA_ARCH_LIST"]
    (file := tmp_path / "kernel.py").write_text(
        f"import os\nfrom torch.utils.cpp_extension import load_inline\n{line}\n"
        "load_inline('a', 'void f();', 'void f() {}', functions=['f'], extra_cuda_cflags=['-O3'], verbose=True)\n"
    )
    foreseen, made = examine(file, None).builds, []
    intercepted(lambda request: made.append(request) or FAILURE)
    with pytest.raises(BuildError):
        runpy.run_path(str(file))
    assert list(foreseen) == made


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        ("load_inline", {}),
        ("load_inline", {"cpp_sources": "", "cuda_source": ""}),
        ("load_inline", {"cpp_sources": None}),
        ("load_inline", {"cpp_sources": ("",)}),
        ("load_inline", {"cpp_sources": "", "functions": ("f",)}),
        ("load", {"sources": ["absent.cu"]}),
        ("load", {"sources": [], "is_standalone": True}),
    ],
)
def test_a_bad_call_raises_what_the_stock_function_raises(intercepted, function, arguments, tmp_path):
    def error():
        with pytest.raises((TypeError, ValueError, AttributeError, OSError)) as raised:
            getattr(cpp_extension, function)("a", build_directory=str(tmp_path), **arguments)
        return repr(raised.value)

    stock = error()
    intercepted(lambda request: FAILURE)
    assert error() == stock
