"""Problems in 16 and 8 bits, and the arithmetic that they invite."""

import pytest
import torch
import torch.nn.functional as F

from kprobe.oracle.errors import Errors
from kprobe.oracle.expectation import expect
from kprobe.oracle.spread import RANDOM_RUNS
from tests.oracle.making import instance, judge

E4M3 = torch.float8_e4m3fn


def attention(q, k, v):
    return torch.softmax(q @ k.mT * q.shape[-1] ** -0.5, -1) @ v


def attention_in_float32(q, k, v):
    return attention(q.float(), k.float(), v.float()).to(q.dtype)


def flash_attention(q, k, v, *, rescales=True):
    scaled = (q.float() * q.shape[-1] ** -0.5).to(q.dtype).float()
    top, total, result = torch.full((len(q), 1), -torch.inf), 0.0, 0.0
    for keys, values in zip(k.float().split(32), v.float().split(32), strict=True):
        scores = scaled @ keys.T
        new_top = top.maximum(scores.amax(1, keepdim=True))
        weights, shrink, top = (scores - new_top).exp(), (top - new_top).exp(), new_top
        total = total * shrink + weights.sum(1, keepdim=True)
        result = result * (shrink if rescales else 1) + weights.to(q.dtype).float() @ values
    return (result / total).to(q.dtype)


@pytest.mark.parametrize("reference", [attention, attention_in_float32])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("scale", [0.3, 1.0, 3.0])
def test_flash_attention_passes_unless_it_forgets_to_rescale(reference, dtype, scale):
    inputs = [(torch.randn(128, 32) * scale).to(dtype) for _ in range(3)]
    assert judge(reference, flash_attention, *inputs) is None
    assert judge(reference, lambda *qkv: flash_attention(*qkv, rescales=False), *inputs)


def one_pass_variance(x):
    return (x.float().square().mean(1) - x.float().mean(1).square()).to(x.dtype)


@pytest.mark.parametrize(
    ("reference", "offset", "costly_runs"),
    [
        (lambda x: (x.float().exp() @ x.float().T).to(x.dtype), 0, 2),
        (one_pass_variance, 500, RANDOM_RUNS - 4),
        (lambda x: (x.float().exp() > 1) * x, 0, RANDOM_RUNS - 4),
    ],
)
def test_the_rounding_of_float32_is_simulated_only_while_it_may_matter(monkeypatch, reference, offset, costly_runs):
    spread = expect(instance(reference, (torch.randn(16, 64) + offset).half())).spread(tf32=False)
    usual, runs = Errors._pointwise_error, set()

    def watched(self, call, output):
        runs.update([spread.runs] if output.dtype == torch.float32 else [])
        return usual(self, call, output)

    monkeypatch.setattr(Errors, "_pointwise_error", watched)
    for _ in range(RANDOM_RUNS):
        spread.grow()
    assert len(runs) == costly_runs


def test_float32_inputs_invite_no_rounding():
    inputs = [torch.randn(128, 32) for _ in range(3)]
    assert judge(attention, lambda *qkv: flash_attention(*(each.bfloat16() for each in qkv)).float(), *inputs)


def test_a_float32_product_of_narrow_operands_must_keep_its_digits():
    def product(a, b):
        return a.float() @ b.float()

    assert judge(product, lambda a, b: (a @ b).float(), torch.randn(32, 64).bfloat16(), torch.randn(64, 32).bfloat16())


def test_tensor_cores_may_cut_the_sum_of_float8_products():
    def product(a, b):
        return a.float() @ b.float()

    def cutting(a, b):
        total = torch.zeros(len(a), b.shape[1])
        for left, right in zip(a.float().split(32, 1), b.float().split(32), strict=True):
            total = ((total + left @ right).view(torch.int32) >> 10 << 10).view(torch.float32)
        return total

    for draw in (torch.randn, torch.rand):
        a, b = draw(16, 1024).to(E4M3), draw(1024, 16).to(E4M3)
        assert judge(product, cutting, a, b) is None
        assert judge(product, lambda a, b: product(a[:, :-256], b[:-256]), a, b)


@pytest.mark.parametrize("dtype", [E4M3, torch.float8_e5m2])
def test_a_float8_result_may_round_the_other_way_only_at_an_edge(dtype):
    def quantise(x):
        return (x / x.abs().amax(1, keepdim=True) * 100).to(dtype)

    x = torch.randn(256, 512)
    assert judge(quantise, lambda x: (x * (100 / x.abs().amax(1, keepdim=True))).to(dtype), x) is None
    assert "wrong in" in judge(quantise, lambda x: (quantise(x).float() * 1.2).to(dtype), x).message


@pytest.mark.parametrize("dtype", [torch.uint16, torch.uint32, torch.uint64, torch.float4_e2m1fn_x2])
def test_types_without_arithmetic_are_compared_exactly(dtype):
    def reinterpret(x):
        return x.clone().view(dtype)

    x = torch.randint(0, 100, (8, 16), dtype=torch.uint8)
    assert judge(reinterpret, reinterpret, x) is None
    assert "wrong in" in judge(reinterpret, lambda x: reinterpret(x + 1), x).message


def test_an_approximation_is_not_blamed_on_a_narrower_type():
    message = judge(F.gelu, lambda x: F.gelu(x, approximate="tanh"), torch.randn(64, 64)).message
    assert "bits of precision" in message and "rounding" not in message


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_any_order_of_ties_passes_though_nearly_all_carry_the_same_value(dtype):
    def by(order):
        return lambda keys, payload: payload.gather(1, order(keys))

    keys, payload = torch.zeros(8, 400), torch.ones(8, 400, dtype=dtype)
    keys[:, 200:], payload[:, 7], payload[:, 300] = 1.0, 0, 5
    reference = by(lambda keys: keys.argsort(1))
    assert judge(reference, by(lambda keys: (keys + torch.rand_like(keys) / 2).argsort(1)), keys, payload) is None


def test_ties_excuse_nothing_where_the_order_cancels():
    def through_sorting(x, experts):
        order = experts.argsort()
        return (x[order] * 2)[order.argsort()]

    x, experts = torch.randn(64, 8), torch.randint(0, 4, (64,))
    assert judge(through_sorting, lambda x, _: x * 2, x, experts) is None
    assert judge(through_sorting, lambda x, _: x * 2.1, x, experts)
