from pathlib import Path

import pytest

from kprobe.emulator.translate import translate


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("data/*.cu")), ids=lambda path: path.name)
def test_every_line_stays_where_it_was(path):
    before, after = (text.split("\n") for text in (path.read_text(), translate(path.read_text())))
    assert [line.partition("//")[2] for line in before] == [line.partition("//")[2] for line in after]


@pytest.mark.parametrize(
    ("cuda", "plain"),
    [
        ("k<<<g, b>>>(x);", "(::kpemu::Launch(g, b), k(x));"),
        ("a::k<T, (N > 1)><<<n >> 5, 32>>>(x);", "(::kpemu::Launch(n >> 5, 32), a::k<T, (N > 1)>(x));"),
        ("if (p) k<<<1,\n1>>>(); else f();", "if (p) (::kpemu::Launch(1,\n1), k()); else f();"),
        ("table[i] << <1, 1>> >(x);", "(::kpemu::Launch(1, 1), table[i](x));"),
        ("TORCH_CHECK(x.is_cuda());", "TORCH_CHECK(x.is_cpu());"),
        ("if (x.is_cpu()) return slow(x);", "if (x.is_meta()) return slow(x);"),
        ("options.pinned_memory(true)", "options.pinned_memory(false)"),
        ("staged = x.pin_memory();", "staged = x.clone();"),
        ("x.device() == at::Device(at::kCUDA, 0)", "x.device() == at::Device(at::kCPU,-1 + 0 * ( 0))"),
        ("ready[x.get_device()] = true;", "ready[x.get_device() * 0] = true;"),
        ('#include "cub/cub.cuh"', "#include <kpemu/absent_library.h>"),
    ],
)
def test_rewrites(cuda, plain):
    assert translate(cuda) == plain


@pytest.mark.parametrize(
    "text",
    ['puts("k<<<1, 1>>>(x)");', "// __shared__ float a[4];", "a << b < c;", '#include "cuda/mine.h"', "k<<<1, 1"],
)
def test_other_text_is_left_alone(text):
    assert translate(text) == text
