import pytest
import torch
from torch import special
from torch.testing import assert_close

FORMATS = pytest.mark.parametrize(("name", "dtype"), [("half", torch.float16), ("bfloat16", torch.bfloat16)])


@pytest.fixture
def kernels(kernels_of):
    return kernels_of("numbers.cu", ("-U__CUDA_NO_HALF_OPERATORS__", "-U__CUDA_NO_HALF2_OPERATORS__"))


def every_value(dtype):
    return torch.arange(1 << 16).to(torch.int16).view(dtype)


def test_mathematical_functions(kernels):
    given = torch.randn(256)
    x = given.double()
    p = x.abs() + 0.1
    expected = [x.exp(), p.log(), p.rsqrt(), p**x, x / p, x.clamp(0, 1), x.sin(), x.tanh(), x.erf()]
    expected += [(x.tanh() / 2).erfinv(), special.ndtr(x), special.erfcx(x), (torch.pi * x).sin(), 1 / p, x * x + p]
    expected += [p ** (-1 / 3), x, 10**x, special.ndtri(1 / (1 + p))]
    assert_close(kernels.result("math", torch.zeros(256, 19), given, block=256), torch.stack(expected, 1).float())


def test_directed_rounding_brackets_the_exact_result(kernels):
    x = torch.randn(256)
    down, up, inward = kernels.result("directed", torch.zeros(256, 3), x, block=256).unbind(1)
    assert ((down <= x.double() / 3) & (x.double() / 3 <= up) & (up <= down.nextafter(down + 1))).all()
    assert torch.equal(inward, torch.where(x > 0, down, up))


@FORMATS
def test_every_small_float_widens_exactly(kernels, name, dtype):
    x = every_value(dtype)
    out = kernels.result(f"from_{name}", torch.zeros(1 << 16), x, grid=32, block=1024)
    assert_close(out, x.float(), rtol=0, atol=0, equal_nan=True)


@FORMATS
def test_narrowing_rounds_ties_subnormals_and_overflow_as_pytorch_does(kernels, name, dtype):
    exact = every_value(dtype).float()
    ties = (exact + exact.roll(1)) / 2
    x = torch.cat([exact, ties, ties.nextafter(ties * 2), exact * 1.001])
    out = kernels.result(f"to_{name}", torch.zeros(len(x), 4, dtype=dtype), x, grid=256, block=1024)
    assert_close(out[:, 0], x.to(dtype), rtol=0, atol=0, equal_nan=True)
    x, (nearest, down, up, inward) = x[x.isfinite()], out[x.isfinite()].unbind(1)
    assert ((down <= x) & (x <= up) & ((nearest == down) | (nearest == up))).all()
    assert (up <= down.nextafter(torch.tensor(torch.inf, dtype=dtype))).all()
    assert torch.equal(inward, torch.where(x > 0, down, up))


@FORMATS
def test_pairs_round_each_operation_once(kernels, name, dtype):
    given = torch.randn(2, 32, 2).to(dtype)
    a, b = given.double()
    expected = [a + b, a - b, a * b, a / b, a * b + a, a.maximum(b), a.abs(), -a, a.exp(), a > b, a.flip(1)]
    expected += [a[torch.arange(32) ^ 1], a + 1, torch.stack([(a * b)[:, 0], a.minimum(b)[:, 1]], 1)]
    out, total, *_ = kernels.launch(
        f"{name}_pairs", torch.zeros(32, 14, 2, dtype=dtype), torch.zeros(2, dtype=dtype), *given
    )
    assert torch.equal(out, torch.stack(expected, 1).to(dtype))
    assert (total.tolist(), kernels.faults) == ((a > b).sum(0).tolist(), [])


def test_eight_halves_travel_as_one_vector(kernels):
    x = torch.randn(32, 8).half()
    assert torch.equal(kernels.result("packed_halves", x * 0, x), x * 2)
