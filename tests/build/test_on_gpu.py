"""The split build against the stock one, on a real GPU."""

import pytest
import torch
from torch.utils import cpp_extension

from kprobe.build import Builder

pytestmark = pytest.mark.gpu

DECLARATIONS = """
torch::Tensor doubled(torch::Tensor x);
int weigh(torch::Tensor x);
torch::Tensor transposed(torch::Tensor x);
void reverse(torch::Tensor x);
void fill(torch::Tensor x, double value, int threads);
"""
# The second is harmless, and unknown to the fast route.
FLAGS = {"fast": ["-O3", "--use_fast_math"], "stock": ["-O3", "--use_fast_math", "-Xcompiler=-fno-common"]}


@pytest.fixture
def load(intercepted, data, launches):
    loaded = intercepted(Builder("cuda").build)

    def load(route):
        module = cpp_extension.load_inline(
            "features",
            DECLARATIONS,
            (data / "features.cu").read_text(),
            functions=["doubled", "weigh", "transposed", "reverse", "fill"],
            extra_cuda_cflags=FLAGS[route],
        )
        assert loaded[-1].route == route, loaded[-1].why_stock
        return module

    return load


def results(module):
    x = torch.linspace(-2, 2, 32, device="cuda")
    weighed, reversed_, filled, cleared = (x.clone() for _ in range(4))
    assert module.weigh(weighed) == 32
    module.reverse(reversed_)
    module.fill(filled, 0.7, 32)
    module.fill(cleared, -1, 32)
    doubled = [module.doubled(x.to(dtype)) for dtype in (torch.half, torch.float, torch.double)]
    return x, [weighed, reversed_, filled, cleared, module.transposed(x.view(4, 8)), *doubled]


def test_each_construct_computes_what_it_says(load):
    x, (weighed, reversed_, _, cleared, transposed, *doubled) = results(load("fast"))
    torch.testing.assert_close(weighed, (2 * x * x + 1) * torch.arange(1, 5, device="cuda").repeat(8) + 0.5)
    assert torch.equal(reversed_, x.flip(0))
    assert cleared.eq(-1).all()
    assert torch.equal(transposed, x.view(4, 8).T)
    assert all(torch.equal(result, x.to(result.dtype) * 2) for result in doubled)


def test_both_routes_give_the_same_bits(load):
    assert all(map(torch.equal, results(load("fast"))[1], results(load("stock"))[1]))


@pytest.mark.parametrize("route", FLAGS)
def test_launches_are_counted_named_and_skipped(load, launches, route):
    module = load(route)
    x = torch.zeros(32, device="cuda")
    launches.kprobe_take_kernel_names()
    before = launches.kprobe_launch_count()
    module.reverse(x + 1)
    module.fill(x, -1, 32)
    launches.kprobe_skip_launches(1)
    module.fill(x, 0.7, 32)
    module.fill(x, 0.7, 32)
    launches.kprobe_skip_launches(0)
    assert x.eq(-1).all()
    assert launches.kprobe_launch_count() == before + 4
    names = launches.kprobe_take_kernel_names().decode().split("\n")
    assert names == ["reverse_kernel", "fill_kernel(float*)", "fill_kernel(float*, float)"]
    assert launches.kprobe_take_kernel_names() == b""


@pytest.mark.parametrize("route", FLAGS)
def test_a_failed_launch_is_seen_although_the_extension_clears_the_error(load, launches, route):
    launches.kprobe_take_launch_error()
    load(route).fill(torch.zeros(32, device="cuda"), -1, 2048)
    assert launches.kprobe_take_launch_error() != 0
    assert launches.kprobe_take_launch_error() == 0


def test_the_probe_takes_the_watched_path(launches):
    before = launches.kprobe_launch_count()
    assert launches.kprobe_probe_launch(torch.cuda.current_stream().cuda_stream) == 0
    assert launches.kprobe_launch_count() == before + 1
    assert b"kprobe_probe" in launches.kprobe_take_kernel_names()
