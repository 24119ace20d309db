"""A padding mask takes any length and no holes; a random mask takes any pattern; a built one stays as it is."""

import pytest
import torch

from kprobe.fuzz.instance import InvalidCaseError

SIZES = "batch = 6; length = 40"
DRAW = "n = torch.randint(length // 2, length, (batch,))\n"

# Each with the way to read it as kept positions, padding last.
PADDED = {
    "less": (DRAW + "mask = torch.arange(length)[None] < n[:, None]", lambda m: m),
    "greater": (DRAW + "mask = n.unsqueeze(1) > torch.arange(length).expand(batch, -1)", lambda m: m),
    "true_is_padding": (DRAW + "mask = torch.arange(length) >= n[:, None]", lambda m: ~m),
    "last_index": (DRAW + "mask = torch.arange(length) <= n[:, None]", lambda m: m),
    "integer": (DRAW + "mask = (torch.arange(length) < n[:, None]).int()", lambda m: m == 1),
    "float": (DRAW + "mask = (torch.arange(length) < n[:, None]).float()[..., None]", lambda m: m[..., 0] == 1),
    "time_first": (DRAW + "mask = torch.arange(length)[:, None] < n", lambda m: m.T),
    "left": (DRAW + "mask = torch.arange(length) >= length - n[:, None]", lambda m: m.flip(1)),
    "additive": (
        DRAW + "mask = torch.zeros(batch, length).masked_fill(torch.arange(length) >= n[:, None], -math.inf)",
        lambda m: m == 0,
    ),
    "large_negative": (
        DRAW + "mask = (1.0 - (torch.arange(length) < n[:, None]).float())[:, None, None] * -1e9",
        lambda m: m[:, 0, 0] == 0,
    ),
    "loop": (
        DRAW + "mask = torch.zeros(batch, length, dtype=torch.bool)\nfor i, k in enumerate(n): mask[i, :k] = True",
        lambda m: m,
    ),
    "drawn_in_a_loop": (
        "mask = torch.ones(batch, length)\nfor i in range(batch): mask[i, torch.randint(9, length, (1,)).item():] = 0",
        lambda m: m == 1,
    ),
    "python_random": (
        "mask = torch.zeros(batch, length).bool()\nfor i in range(batch): mask[i, :random.randint(9, length)] = True",
        lambda m: m,
    ),
    "share": ("mask = torch.arange(length) < (0.5 + torch.rand(batch, 1) / 2) * length", lambda m: m),
    "amount_of_padding": ("mask = torch.arange(length) < length - torch.randint(0, 5, (batch, 1))", lambda m: m),
    "table": (DRAW + "mask = torch.ones(length, length).tril().bool()[n]", lambda m: m),
}

RANDOM = {
    "above": ("torch.rand(batch, length) > 0.1", lambda m: m),
    "below": ("torch.rand(batch, length) < 0.9", lambda m: m),
    "normal": ("(torch.randn(batch, length) > -1).float()", lambda m: m == 1),
    "randint": ("torch.randint(0, 2, (batch, length)).bool()", lambda m: m),
    "randint_bool": ("torch.randint(2, (batch, length), dtype=torch.bool)", lambda m: m),
    "one_in_ten": ("torch.randint(0, 10, (batch, length)) != 0", lambda m: m),
    "bernoulli": ("torch.bernoulli(torch.full((batch, length), 0.8))", lambda m: m == 1),
    "in_place": ("torch.empty(batch, length, dtype=torch.uint8).bernoulli_(0.8)", lambda m: m == 1),
    "rounded": ("torch.rand(batch, length).round()", lambda m: m == 1),
    "additive": ("torch.where(torch.rand(batch, length) < 0.2, -math.inf, 0.0)", lambda m: m == 0),
    "distribution": ("torch.distributions.Bernoulli(0.7).sample((batch, length))", lambda m: m == 1),
}


def has_holes(kept):
    return bool((kept.int().diff() > 0).any())


@pytest.mark.parametrize(("code", "read"), PADDED.values(), ids=PADDED)
def test_padding_takes_every_length_and_has_holes_only_as_a_stretch(problem_of, code, read):
    problem = problem_of(code + "\nreturn [torch.randn(batch, length), mask]", sizes=SIZES)
    made = [(case, problem.materialise(case)) for case in problem.plan(60, 0, {})]
    valid = [read(instance.inputs[1]) for case, instance in made if case.kind == "valid"]
    assert not any(has_holes(kept) for kept in valid)
    assert any({0, 40} <= set(kept.sum(1).tolist()) for kept in valid[:12])
    assert any(not kept.any() for kept in valid) and any(kept.all() for kept in valid)
    assert any(has_holes(read(instance.inputs[1])) for case, instance in made if case.kind == "stretch")
    assert made[0][1].masks == (1,)


@pytest.mark.parametrize(("code", "read"), RANDOM.values(), ids=RANDOM)
def test_a_random_mask_takes_any_pattern(problem_of, valid_inputs, code, read):
    problem = problem_of(f"return [torch.randn(batch, length), {code}]", sizes=SIZES)
    masks = [read(mask) for _, mask in valid_inputs(problem)]
    assert any(kept.any() and not kept.any(0).all() and not kept.any(1).all() for kept in masks[:12])
    assert any((kept.sum(1) == 1).all() for kept in masks) and any(kept.all() for kept in masks)
    (case,) = [case for case in problem.plan(12, 0, {}) if case.family == "mask/all_masked"]
    assert not read(problem.materialise(case).inputs[1]).any()


BUILT = {
    "causal": ("mask = torch.ones(length, length).tril().bool()", lambda m: m.equal(torch.ones_like(m).tril())),
    "causal_and_random": ("mask = (torch.rand(length, length) > 0.3).tril()", lambda m: not m.triu(1).any()),
    "first_kept": ("mask = torch.rand(batch, length) > 0.3; mask[:, 0] = True", lambda m: m[:, 0].all()),
    "symmetric": ("r = torch.rand(length, length); mask = (r + r.T) / 2 > 0.5", lambda m: m.equal(m.T)),
    "one_hot": ("mask = torch.arange(length) == torch.randint(length, (batch, 1))", lambda m: (m.sum(1) == 1).all()),
    "the_largest": ("r = torch.rand(batch, length); mask = r == r.amax(1, True)", lambda m: (m.sum(1) == 1).all()),
    "top_k": ("r = torch.randn(batch, length); mask = r >= r.topk(4).values[:, -1:]", lambda m: (m.sum(1) == 4).all()),
    "shuffled": ("mask = torch.rand(batch, length).argsort(1) < 4", lambda m: (m.sum(1) == 4).all()),
    "fixed_padding": ("mask = torch.arange(length).expand(batch, -1) < 30", lambda m: (m.sum(1) == 30).all()),
    "window": (
        "a = torch.randint(0, 30, (batch, 1)); p = torch.arange(length); mask = (p >= a) & (p < a + 5)",
        lambda m: (m.sum(1) == 5).all(),
    ),
    "pairs": (
        DRAW + "k = torch.arange(length) < n[:, None]; mask = k[:, None] & k[:, :, None]",
        lambda m: m.equal(m.mT),
    ),
}


@pytest.mark.parametrize(("code", "holds"), BUILT.values(), ids=BUILT)
def test_structure_in_a_mask_is_kept(problem_of, valid_inputs, code, holds):
    problem = problem_of(code + "\nreturn [torch.randn(batch, length), mask]", sizes=SIZES)
    assert all(holds(mask) for _, mask in valid_inputs(problem))


def test_what_is_made_from_the_lengths_follows_them(problem_of, valid_inputs):
    code = """
        n = torch.randint(9, length + 1, (batch,)).sort(descending=True).values
        mask = torch.arange(length) < n[:, None]
        return [torch.randn(batch, length) * mask, mask, n]"""
    cases = valid_inputs(problem_of(code, sizes=SIZES))
    assert all(mask.sum(1).equal(n) and not x[~mask].any() and (n.diff() <= 0).all() for x, mask, n in cases)
    assert any(n.min() == 0 for _, _, n in cases)


def test_a_mask_computed_from_the_values_follows_them(problem_of, valid_inputs):
    cases = valid_inputs(problem_of("x = torch.rand(batch, length); return [x, x > 0.5]", sizes=SIZES))
    assert all(mask.equal(x > 0.5) for x, mask in cases) and any(x.min() < 0 for x, _ in cases)


@pytest.mark.parametrize(
    ("forward", "shortest"),
    [
        ("return (x * (torch.arange(x.shape[1]) < n[:, None])).sum(1) / n.clamp(min=1)", 0),
        ("return x.masked_fill(torch.arange(x.shape[1])[None] >= n.view(-1, 1), 0)", 0),
        ("return torch.stack([x[i, : n[i]].sum() for i in range(len(n))])", 0),
        ("return torch.stack([row[:k].sum() for row, k in zip(x, n.tolist())])", 0),
        ("return x[torch.arange(len(n)), n - 1]", 5),
        ("return (x * (torch.arange(x.shape[1]) < n[:, None])).cumsum(1)[torch.arange(len(n)), n - 1]", 5),
        ("return torch.stack([row[:k].sum() + row[k - 1] for row, k in zip(x, n.tolist())])", 5),
        ("return x * n[:, None]", 5),
    ],
)
def test_lengths_given_to_the_model_reach_zero_only_if_it_pads_with_them(problem_of, valid_inputs, forward, shortest):
    inputs = "return [torch.randn(batch, length), torch.randint(5, length + 1, (batch,)).int()]"
    cases = valid_inputs(problem_of(inputs, sizes=SIZES, forward="x, n = inputs\n" + forward))
    lengths = torch.cat([n for _, n in cases])
    assert (lengths.min(), lengths.max()) == (shortest, 40)


def test_a_reference_can_rule_cases_out_and_add_its_own(problem_of):
    extra = """
        def is_valid_input(x, mask):
            return bool(mask.any())

        def get_inputs_sevens():
            return [torch.full((batch, length), 7.0), torch.ones(batch, length).bool()]"""
    problem = problem_of(
        "return [torch.randn(batch, length), torch.rand(batch, length) > 0.5]", sizes=SIZES, extra=extra
    )
    cases = {case.family: case for case in problem.plan(12, 0, {})}
    assert (problem.materialise(cases["custom/sevens"]).inputs[0] == 7).all()
    assert problem.describe(cases["custom/sevens"]) == "the inputs of get_inputs_sevens()"
    with pytest.raises(InvalidCaseError, match="is_valid_input"):
        problem.materialise(cases["mask/all_masked"])
