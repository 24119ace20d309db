"""Real builds for the emulator."""

import ctypes
import secrets
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from msgspec.structs import replace
from torch.utils import cpp_extension

from kprobe import sandbox
from kprobe.build import Builder, directory
from kprobe.build.toolchain import Toolchain
from kprobe.model.errors import KprobeError
from kprobe.model.extension import BuildRequest, Source

needs_nvcc = pytest.mark.skipif(shutil.which("nvcc") is None, reason="needs nvcc")


def bare(cuda="", cpp="", **fields):
    """Without PyTorch's headers, which keeps it quick."""
    sources = (Source("cpp", cpp), *([Source("cuda", cuda)] if cuda else []))
    return BuildRequest(name="bare", sources=sources, no_implicit_headers=True, is_python_module=False, **fields)


def with_torch(cuda, cpp="void f(torch::Tensor x);"):
    return BuildRequest(name="a", sources=(Source("cpp", cpp), Source("cuda", cuda)), functions={"f": "f"})


def first_error(failure):
    place = failure.diagnostics[0].place
    return failure.blame, place and place.line, failure.diagnostics[0].message


@pytest.fixture
def load(builder, intercepted):
    ctypes.CDLL(str(builder.runtime_library()), ctypes.RTLD_GLOBAL)
    return intercepted(builder.build)


def test_bindings_behave_as_pybind11s(load, data):
    module = cpp_extension.load("bindings", [str(data / "bindings.cpp")])
    x = torch.ones(2)
    assert (load[0].route, module.__name__, module.__doc__) == ("fast", "bindings", "Bindings")
    assert module.shifted(x).tolist() == [2.5, 2.5]
    assert module.shifted(weight=x * 3, x=x, by=1).tolist() == [4, 4]
    same, zeros = module.both(x, (2, 3))
    assert same is x and zeros.shape == (2, 3)
    assert (module.describe(1), module.describe([1, 2]), module.halve(3)) == ("integer", "list of 2", 1.5)
    with pytest.raises(TypeError, match=r"(?s)incompatible function arguments.*2\. \(arg0"):
        module.describe(1.5)
    with pytest.raises(ValueError, match="a bad value"):
        module.refuse(True)
    with pytest.raises(RuntimeError, match="refused"):
        module.refuse(False)
    with pytest.warns(UserWarning, match="careful"):
        module.warn()


def test_extensions_of_one_name_stay_apart(load):
    modules = [cpp_extension.load_inline("same", f"int f() {{ return {n}; }}", functions="f") for n in (1, 2, 1)]
    assert [module.f() for module in modules] == [1, 2, 1]


def test_an_operator_library_gets_the_headers_that_it_needs(load):
    source = """
        torch::Tensor twice(torch::Tensor x) { return torch::cat({x, x}); }
        TORCH_LIBRARY(TORCH_EXTENSION_NAME, m) { m.def("twice", twice); }"""
    assert cpp_extension.load_inline("kprobe_test", source, is_python_module=False) == load[0].library
    assert load[0].route == "fast"
    assert torch.ops.kprobe_test.twice(torch.ones(1)).tolist() == [1, 1]


def test_an_edit_of_a_header_is_seen(load, tmp_path):
    (tmp_path / "a.cpp").write_text('#include "a.h"\nextern "C" int f() { return VALUE; }')
    for value in (1, 2):
        (tmp_path / "a.h").write_text(f"#define VALUE {value}")
        library = cpp_extension.load("a", [str(tmp_path / "a.cpp")], is_python_module=False)
        assert ctypes.CDLL(library).f() == value


def test_callers_share_one_build_whatever_its_name(builder):
    request = bare(cpp=f"int unique_{secrets.token_hex(8)};")
    with ThreadPoolExecutor(3) as pool:
        outcomes = list(pool.map(builder.build, [replace(request, name=name) for name in "abc"]))
    assert sorted(built.cached for built in outcomes) == [False, True, True]
    assert len({built.library for built in outcomes}) == 1


def test_a_damaged_entry_is_built_again(builder, tmp_path):
    request = bare(cpp=f"int unique_{secrets.token_hex(8)};")
    shutil.move(builder.build(request).library, tmp_path)
    assert not builder.build(request).cached


def test_a_candidates_failure_is_cached_and_a_machines_is_not(builder, monkeypatch):
    faulty, sound = (bare(cpp=f"int unique_{secrets.token_hex(8)} = {value};") for value in ('"text"', 1))
    failure = builder.build(faulty)
    with monkeypatch.context() as patch:
        patch.setattr(directory, "time_limit", lambda: 0)
        assert builder.build(faulty) == failure
        assert first_error(builder.build(sound)) == ("machine", None, "the build did not finish in 0 seconds")
    assert failure.blame == "candidate" and not builder.build(sound).cached


@pytest.mark.parametrize(
    ("request_", "line", "words"),
    [
        (bare("void g();\n__global__ void k(float* x) {\n  *x = mistyped;\n}"), 3, "mistyped"),
        (bare("__global__ void k(int) {}\nvoid f() { k<<<1, 1>>>(); }"), 2, "too few arguments"),
        (bare(cpp="void k();\nvoid f() { k<<<1, 1>>>(); }"), 2, "expected"),
        (bare(cpp="\nvoid absent(int);\nvoid f() { absent(1); }"), 2, "'absent(int)' is declared and used, but never"),
        (bare(cpp="#include <no_such_header.h>"), 1, "No such file"),
        (bare(cpp="\ntorch::Tensor x;"), 2, "torch"),
        (bare(extra_ldflags=("-lno_such_library",)), None, "cannot find -lno_such_library"),
        (replace(bare(), is_python_module=True), None, "no Python module"),
        (with_torch("void f(torch::Tensor x) {}", cpp=""), 1, "'f' is listed in `functions`"),
    ],
)
def test_a_fault_is_the_candidates_and_has_its_line(builder, request_, line, words):
    blame, found, message = first_error(builder.build(request_))
    assert (blame, found) == ("candidate", line) and words in message


@needs_nvcc
@pytest.mark.parametrize(
    ("request_", "line", "words"),
    [
        (bare("float g() { return 1; }\n__global__ void k(float* x) { *x = g(); }"), 2, "__host__ function"),
        (bare("__global__ void k(int n, int* x) {\n int a[n]; a[*x] = 1; *x = a[0]; }"), 2, "constant value"),
        (bare("__global__ void k() {}", extra_cuda_cflags=("-ffast-math",)), None, "Unknown option"),
        (with_torch("void f(torch::Tensor x) {\n at::cuda::getCurrentCUDAStream();\n}"), 2, "getCurrentCUDAStream"),
        (with_torch("void f(torch::Tensor x) {\n C10_CUDA_KERNEL_LAUNCH_CHECK();\n}"), 2, "C10_CUDA_KERNEL"),
    ],
)
def test_what_nvcc_refuses_is_the_candidates_fault(builder, request_, line, words):
    blame, found, message = first_error(builder.build(request_))
    assert (blame, found) == ("candidate", line) and words in message


def test_what_only_the_emulator_lacks_is_not_the_candidates_fault(builder):
    source = "\n__global__ void k(float* x, cudaTextureObject_t t) { *x = tex1Dfetch<float>(t, 0); }"
    assert first_error(builder.build(bare(source))) == ("unsupported", 2, "the emulator lacks textures")


@pytest.mark.parametrize(
    ("use", "blame"), [("*x = mistyped;", "candidate"), ("*x = __nvvm_read_ptx_sreg_smid();", "unsupported")]
)
def test_without_nvcc_a_name_that_looks_like_cudas_gets_the_benefit_of_the_doubt(builder, monkeypatch, use, blame):
    without = Builder("cpu")
    monkeypatch.setattr(without._tools, "toolchain", replace(Toolchain.find(), cuda=None))
    source = f"// {secrets.token_hex(8)}\n__global__ void k(float* x) {{ {use} }}"
    assert first_error(without.build(bare(source)))[:2] == (blame, 2)


def test_a_build_cannot_read_other_files(builder, tmp_path):
    if sandbox.missing():
        pytest.skip("this machine cannot confine a process")
    (tmp_path / "answer.h").write_text("#error forty-two")
    failure = builder.build(bare(cpp=f'#include "{tmp_path}/answer.h"'))
    assert failure.blame == "unsupported" and "forty-two" not in failure.log


def test_ninja_may_be_a_link_to_anywhere(builder, monkeypatch, tmp_path):
    shutil.copy(shutil.which("ninja", path=directory.ninja.BIN_DIR) or shutil.which("ninja"), tmp_path / "real")
    (tmp_path / "ninja").symlink_to(tmp_path / "real")
    monkeypatch.setattr(directory.ninja, "BIN_DIR", str(tmp_path))
    assert builder.build(bare(cpp=f"int unique_{secrets.token_hex(8)};")).cached is False


def test_a_refused_flag_is_named(builder):
    blame, _, message = first_error(builder.build(bare(extra_cflags=("-fplugin=x.so",))))
    assert blame == "unsupported" and "-fplugin=x.so" in message


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(KprobeError, match="CXX names no-such-compiler"):
        Builder("cpu")


def test_the_time_limit_is_a_setting(monkeypatch):
    monkeypatch.setenv("KPROBE_BUILD_SECONDS", "1800")
    assert directory.time_limit() == 1800
    monkeypatch.setenv("KPROBE_BUILD_SECONDS", "long")
    with pytest.raises(KprobeError, match="KPROBE_BUILD_SECONDS"):
        directory.time_limit()


@pytest.mark.parametrize(("name", "flags"), [("__half", ()), ("at::BFloat16", ()), ("NARROW", ("-DNARROW=__half",))])
def test_sixteen_bit_floats_need_no_include_however_they_are_named(builder, name, flags):
    source = f"__global__ void k({name}* x) {{ x[0] = x[1]; }}\nvoid f(torch::Tensor x) {{}}"
    built = builder.build(replace(with_torch(source), extra_cuda_cflags=flags))
    assert built.route == "fast"
