"""Values stray as far as the contract allows, and no further."""

import pytest
import torch

SIZES = "n = 24"


def close(a, b):
    return torch.allclose(a, torch.as_tensor(b, dtype=a.dtype), atol=1e-4)


FREE = [
    "torch.rand(n, n)",
    "torch.randn(n, n, dtype=torch.float64)",
    "torch.rand(n, n) * 6",
    "torch.rand(n, n) * 2 - 1",
    "torch.randn(n, n) / 50",
    "torch.empty(n, n).uniform_(-3, 3)",
    "torch.normal(0.0, 2.0, (n, n)).half()",
    "torch.rand_like(torch.ones(n, n)).T.contiguous()",
    "torch.randn(n, n, requires_grad=True)",
    "torch.from_numpy(np.random.randn(n, n)).float()",
    "torch.stack([torch.rand(n) for _ in range(n)])",
]


@pytest.mark.parametrize("code", FREE)
def test_independent_values_take_any_sign_zeros_ties_and_scales(problem_of, valid_inputs, code):
    values = [x.float() for (x,) in valid_inputs(problem_of(f"return [{code}]", sizes=SIZES))]
    scales = [float(x.square().mean().sqrt()) for x in values]
    assert any(x.min() < 0 < x.max() for x in values[:12]) and any(x.max() < 0 for x in values[:12])
    assert any(not x.any() for x in values) and any(1 < len(x.unique()) < 10 for x in values)
    assert min(9, 9 * scales[0]) < max(scales[:12]) and max(scales) < 12
    assert min(scales[:12]) < max(0.012, 0.02 * scales[0])


def test_a_long_product_gets_values_that_it_survives(problem_of, valid_inputs):
    cases = valid_inputs(problem_of("return [torch.rand(4, 4096)]"))
    assert any(1e-3 < x.prod(1).abs().min() < 1e3 and len(x.unique()) > 9 for (x,) in cases)


def test_a_large_declared_scale_is_not_multiplied(problem_of, valid_inputs):
    cases = valid_inputs(problem_of("return [torch.randn(n, n) * 30]", sizes=SIZES))
    assert max(x.square().mean().sqrt() for (x,) in cases) < 35


STRUCTURED = {
    "triangular": ("x = torch.triu(torch.rand(n, n))", lambda x: x.equal(x.triu())),
    "symmetric": ("x = torch.rand(n, n); x = (x + x.T) / 2", lambda x: x.equal(x.T)),
    "softmax": ("x = (torch.rand(n, n) * torch.rand(())).softmax(-1)", lambda x: close(x.sum(-1), 1)),
    "divided_by_sum": ("x = torch.rand(n, n); x = x / x.sum(1, True)", lambda x: close(x.sum(1), 1) and x.min() > 0),
    "in_place_sum": ("x = torch.rand(n, n); x /= x.sum(1, True)", lambda x: close(x.sum(1), 1) and x.min() > 0),
    "unit_vectors": ("x = F.normalize(torch.randn(n, 3), dim=-1)", lambda x: close(x.norm(dim=-1), 1)),
    "by_norm": (
        "x = torch.randn(n, 3); x = x / (x.norm(dim=1, keepdim=True) + 1e-9)",
        lambda x: close(x.norm(dim=1), 1),
    ),
    "sorted": ("x = torch.rand(n, n).sort().values", lambda x: (x.diff() >= 0).all()),
    "increasing": ("x = torch.rand(n, n).cumsum(1)", lambda x: (x.diff() >= 0).all()),
    "positive": ("x = torch.rand(n, n) + 0.5", lambda x: x.min() >= 0.5 and x.max() <= 1.5),
    "barely_positive": ("x = torch.rand(n, n) + 1e-6", lambda x: x.min() > 0),
    "decay": ("x = torch.empty(n, n).uniform_(0.9, 0.999)", lambda x: x.min() >= 0.9 and x.max() < 1),
    "one_minus": ("x = 1 - torch.rand(n, n) * 0.1", lambda x: x.min() >= 0.9 and x.max() <= 1),
    "negated": ("x = -torch.rand(n, n)", lambda x: x.max() <= 0),
    "absolute": ("x = torch.randn(n, n).abs() + 0.1", lambda x: x.min() >= 0.1),
    "gain": ("x = 1 + 0.1 * torch.randn(n, n)", lambda x: x.min() > 0),
    "sigmoid": ("x = torch.randn(n, n).sigmoid()", lambda x: x.min() >= 0 and x.max() <= 1),
    "exponential": ("x = torch.randn(n, n).exp()", lambda x: x.min() > 0 and x.max() < 1e3),
    "dominant": ("x = torch.rand(n, n) + n * torch.eye(n)", lambda x: (2 * x.diag() > x.abs().sum(1)).all()),
    "dominant_normal": (
        "x = torch.randn(n, n).tril() + 4 * n * torch.eye(n)",
        lambda x: (2 * x.diag() > x.abs().sum(1)).all(),
    ),
    "definite": ("x = torch.randn(n, n); x = x @ x.T + torch.eye(n)", lambda x: torch.linalg.eigvalsh(x).min() > 0.9),
    "orthogonal": ("x = torch.linalg.qr(torch.randn(n, n))[0]", lambda x: close(x @ x.T, torch.eye(24))),
    "boxes": (
        "a = torch.rand(n, 2); x = torch.cat([a, a + torch.rand(n, 2)], 1)",
        lambda x: (x[:, 2:] >= x[:, :2]).all(),
    ),
    "boxes_in_place": ("x = torch.rand(n, 4) * 9; x[:, 2:] += x[:, :2]", lambda x: (x[:, 2:] >= x[:, :2]).all()),
    "constant": ("x = torch.linspace(0, 1, 99)", lambda x: x.equal(torch.linspace(0, 1, 99))),
    "signs": ("x = torch.randint(0, 2, (n,)).float() * 2 - 1", lambda x: (x.abs() == 1).all()),
    "sign_of_a_draw": ("x = torch.randn(n).sign()", lambda x: (x.abs() == 1).all()),
    "classes": ("x = torch.randint(0, 7, (n,))", lambda x: x.min() >= 0 and x.max() < 7),
    "scaled_to_indices": ("x = (torch.rand(n, n) * 7).long()", lambda x: x.min() >= 0 and x.max() < 7),
    "permutation": ("x = torch.randperm(n)", lambda x: x.sort().values.equal(torch.arange(24))),
    "sorted_indices": ("x = torch.randint(3, 9, (n,)).sort().values", lambda x: (x.diff() >= 0).all() and x[0] >= 3),
    "numpy_rows": ("x = torch.tensor(np.random.dirichlet(np.ones(n), n))", lambda x: close(x.sum(1), 1)),
}


@pytest.mark.parametrize(("code", "holds"), STRUCTURED.values(), ids=STRUCTURED)
def test_structure_that_is_built_on_purpose_is_kept(problem_of, valid_inputs, code, holds):
    problem = problem_of(code + "\nreturn [torch.randn(n), x]", sizes=SIZES)
    assert all(holds(x) for _, x in valid_inputs(problem, 45))


@pytest.mark.parametrize("name", ["triangular", "symmetric", "sorted"])
def test_structured_values_still_change_sign(problem_of, valid_inputs, name):
    problem = problem_of(STRUCTURED[name][0] + "\nreturn [x]", sizes=SIZES)
    assert any(x.min() < -5 for (x,) in valid_inputs(problem, 12))


def test_indices_reach_both_ends_and_repeat(problem_of, valid_inputs):
    cases = valid_inputs(problem_of("return [torch.randint(5, 100_000, (n,))]", sizes=SIZES))
    indices = torch.cat([x for (x,) in cases])
    assert (indices.min(), indices.max()) == (5, 99_999)
    assert any(len(x.unique()) <= 3 for (x,) in cases[:12])


@pytest.mark.parametrize("forward", ["x * p.log()", "x / p.sqrt()", "F.binary_cross_entropy(p, x.sigmoid())"])
def test_cases_are_not_wasted_where_the_reference_has_no_answer(problem_of, forward):
    problem = problem_of(
        "return [torch.rand(n, n), torch.rand(n, n)]", sizes=SIZES, forward=f"x, p = inputs; return {forward}"
    )
    instances = [problem.materialise(case) for case in problem.plan(12, 0, {})]
    assert all(instance.model(*instance.inputs).isfinite().all() for instance in instances)
    assert any(instance.inputs[0].min() < 0 for instance in instances)


@pytest.mark.parametrize("precision", [None, "float16", "bfloat16"])
def test_extremes_are_finite_and_only_floats_are_cast(problem_of, precision):
    inputs = """
        keep = torch.arange(n) < torch.randint(1, n, (n, 1))
        return [torch.rand(n, n) * 9, ~keep * -1e9, torch.randint(0, 5, (n,)), 3.5]"""
    init = "self.linear = nn.Linear(n, n); self.plain = torch.ones(n)"
    problem = problem_of(inputs, sizes=SIZES, init=init, forward="return self.linear(inputs[0])", precision=precision)
    dtype = getattr(torch, precision or "float32")
    instances = [problem.materialise(case, movable=frozenset({"linear.weight"})) for case in problem.plan(70, 0, {})]
    for instance in instances:
        x, additive, classes, number = instance.inputs
        assert x.isfinite().all() and additive.isfinite().all()
        assert (x.dtype, additive.dtype, classes.dtype, number) == (dtype, dtype, torch.int64, 3.5)
        assert instance.model.linear.weight.dtype == instance.model.plain.dtype == dtype
    assert max(instance.inputs[0].abs().max() for instance in instances) > 1e4


def test_only_inputs_without_structure_are_free(problem_of):
    inputs = (
        "a = torch.rand(n, n); return [torch.rand(n) * 2, a.triu(), torch.randn(n).softmax(0), torch.randn(n).half()]"
    )
    problem = problem_of(inputs, sizes=SIZES)
    assert problem.materialise(problem.plan(1, 0, {})[0]).free_inputs == (0, 3)


def test_special_tokens_near_the_ends_of_a_vocabulary_are_drawn(problem_of, valid_inputs):
    cases = valid_inputs(problem_of("return [torch.randint(0, 50_000, (n,))]", sizes=SIZES))
    assert {1, 2, 3, 49_998} <= {token for (tokens,) in cases for token in tokens.tolist()}


@pytest.mark.parametrize("scores", ["torch.randn(500, 8)", "torch.rand(500, 8)", "torch.randn(500, 8).softmax(-1)"])
def test_some_experts_get_no_token(problem_of, valid_inputs, scores):
    cases = valid_inputs(problem_of(f"return [{scores}.topk(2).indices]"))
    assert all((ids[:, 0] != ids[:, 1]).all() for (ids,) in cases)
    assert {len(ids.unique()) for (ids,) in cases} == {2, 7, 8}
