"""However a reference spells a CSR structure, cases keep it well formed and reach its corners."""

import pytest
import torch

SIZES = "n = 40; width = 3; edges = 1500; top = 9"

RESIZABLE = {
    "cat": """
        deg = torch.randint(1, 17, (n,))
        ptr = torch.cat([torch.zeros(1, dtype=torch.int64), deg.cumsum(0)]).to(torch.int32)
        return [ptr, torch.randn(int(ptr[-1]), width)]""",
    "assigned": """
        ptr = torch.zeros(n + 1, dtype=torch.int32)
        ptr[1:] = torch.cumsum(torch.randint(low=2, high=top, size=(n,)), dim=0)
        return [ptr, torch.rand(ptr[-1].item()), torch.randint(n, (ptr[-1].item(),))]""",
    "padded": """
        deg = torch.randint(0, 5, (n,)) + 3
        return [F.pad(deg.cumsum(0), (1, 0)), torch.randn(deg.sum(), width)]""",
    "out": """
        deg, ptr = torch.empty(n, dtype=torch.long).random_(1, 9), torch.zeros(n + 1, dtype=torch.long)
        torch.cumsum(deg, 0, out=ptr[1:])
        return [ptr, torch.randn(int(deg.sum()))]""",
    "poisson": """
        deg = torch.poisson(torch.full((n,), 6.0)).clamp(min=1).long()
        return [F.pad(deg.cumsum(0), (1, 0)), torch.randn(int(deg.sum()))]""",
    "power_law": """
        deg = (torch.rand(n) ** 3 * 20).long() + 1
        return [F.pad(deg.cumsum(0), (1, 0)), torch.randn(int(deg.sum()))]""",
    "python_lists": """
        deg = torch.randint(1, 9, (n,)).tolist()
        ptr = [0]
        for d in deg:
            ptr.append(ptr[-1] + d)
        return [torch.tensor(ptr), torch.randn(ptr[-1])]""",
    "own_seed": """
        torch.manual_seed(0)
        g = torch.Generator().manual_seed(1)
        ptr = F.pad(torch.randint(1, 9, (n,), generator=g).cumsum(0), (1, 0))
        return [ptr, torch.randn(int(ptr[-1]), generator=g)]""",
    "helper_on_cuda": """
        def pointer(rows):
            return F.pad(torch.randint(1, 9, (rows,), device="cuda").cumsum(0), (1, 0)).int().cuda()
        ptr = pointer(n)
        return [ptr, torch.randn(int(ptr[-1]), device=torch.device("cuda:0"))]""",
    "zeroed_first": """
        deg = torch.randint(1, 9, (n + 1,))
        deg[0] = 0
        ptr = deg.cumsum(0)
        return [ptr, torch.randn(int(ptr[-1]))]""",
}

FIXED_TOTAL = {
    "sorted_cuts": """
        cuts = torch.randint(1, edges, (n - 1,)).sort().values
        return [torch.cat([torch.tensor([0]), cuts, torch.tensor([edges])]), torch.randn(edges, width)]""",
    "distinct_cuts": """
        cuts, _ = torch.sort(torch.randperm(edges - 1)[: n - 1] + 1)
        return [torch.cat([torch.tensor([0]), cuts, torch.tensor([edges])]).int(), torch.randn(edges)]""",
    "ends_assigned": """
        ptr = torch.randint(0, edges, (n + 1,)).sort()[0]
        ptr[0], ptr[-1] = 0, edges
        return [ptr, torch.randn(edges), torch.randint(0, n, (edges,))]""",
    "bincount": """
        rows = torch.randint(0, n, (edges,))
        return [F.pad(torch.bincount(rows, minlength=n).cumsum(0), (1, 0)), torch.randn(edges)]""",
    "edge_list": """
        pairs = torch.randint(0, n, (2, edges))
        order = pairs[1].argsort()
        ptr = torch.searchsorted(pairs[1][order], torch.arange(n + 1))
        return [ptr, torch.randn(edges), pairs[0][order]]""",
    "multinomial": """
        rows = torch.multinomial(torch.ones(n), edges, replacement=True)
        return [F.pad(rows.bincount(minlength=n).cumsum(0), (1, 0)), torch.randn(edges)]""",
    "sampled_in_python": """
        cuts = sorted(random.sample(range(1, edges), n - 1))
        return [torch.tensor([0, *cuts, edges]), torch.randn(edges)]""",
}

DENSE = {
    "nonzero": """
        adjacent = torch.rand(n, n) < 0.3
        columns = adjacent.nonzero()[:, 1]
        return [F.pad(adjacent.sum(1).cumsum(0), (1, 0)), torch.randn(len(columns)), columns]""",
    "to_sparse": """
        csr = (torch.randn(n, n) * (torch.rand(n, n) > 0.7)).to_sparse_csr()
        return [csr.crow_indices(), csr.values(), csr.col_indices()]""",
    "pruned": """
        dense = torch.randn(n, n)
        dense[dense.abs() < 1] = 0
        csr = dense.to_sparse_csr()
        return [csr.crow_indices().int(), csr.values(), csr.col_indices().int()]""",
    "symmetric": """
        adjacent = torch.bernoulli(torch.full((n, n), 0.2)).bool()
        adjacent = adjacent | adjacent.T
        rows, columns = adjacent.nonzero(as_tuple=True)
        return [F.pad(rows.bincount(minlength=n).cumsum(0), (1, 0)), torch.randn(len(rows)), columns]""",
    "distinct_neighbours": """
        deg = torch.randint(1, 9, (n,))
        columns = torch.cat([torch.randperm(n)[:d].sort().values for d in deg.tolist()])
        return [F.pad(deg.cumsum(0), (1, 0)), torch.randn(len(columns)), columns]""",
}


def degrees_of(cases):
    """Checks that every case is well formed."""
    for pointer, values, *columns in cases:
        assert len(pointer) == 41 and pointer.dtype == cases[0][0].dtype
        assert pointer[0] == 0 and pointer[-1] == len(values) and (pointer.diff() >= 0).all()
        assert all(len(each) == len(values) and ((each >= 0) & (each < 40)).all() for each in columns)
    return [pointer.diff() for pointer, *_ in cases]


def has_empty_ends(degrees):
    return any(each[0] == 0 and each[-1] == 0 and each.any() for each in degrees)


@pytest.mark.parametrize("inputs", RESIZABLE.values(), ids=RESIZABLE)
def test_drawn_degrees_reach_zero_and_a_hub_with_the_entries_resized(problem_of, valid_inputs, inputs):
    problem = problem_of(inputs, sizes=SIZES)
    degrees = degrees_of(valid_inputs(problem))
    assert has_empty_ends(degrees[:12])
    assert any(each.max() > 1024 for each in degrees[:12])
    assert any(not each.any() for each in degrees)
    assert any((each == 1).all() for each in degrees)
    assert problem.materialise(problem.plan(1, 0, {})[0]).row_pointers == (0,)


@pytest.mark.parametrize("inputs", FIXED_TOTAL.values(), ids=FIXED_TOTAL)
def test_a_declared_number_of_entries_is_kept_while_the_rows_change(problem_of, valid_inputs, inputs):
    degrees = degrees_of(valid_inputs(problem_of(inputs, sizes=SIZES)))
    assert {int(each.sum()) for each in degrees} == {1500}
    assert has_empty_ends(degrees[:12])
    assert any(each.max() > 1024 for each in degrees[:12])


@pytest.mark.parametrize("inputs", DENSE.values(), ids=DENSE)
def test_distinct_sorted_columns_stay_so_in_empty_and_full_rows(problem_of, valid_inputs, inputs):
    cases = valid_inputs(problem_of(inputs, sizes=SIZES))
    degrees = degrees_of(cases)
    assert has_empty_ends(degrees[:12])
    assert any(each.max() == 40 for each in degrees[:12])
    for each, (_, _, columns) in zip(degrees, cases, strict=True):
        assert ((torch.repeat_interleave(each) * 40 + columns).diff() > 0).all()


@pytest.mark.parametrize("drawn", ["np.random.randint(1, 9, n)", "[random.randint(1, 9) for _ in range(n)]"])
def test_degrees_drawn_outside_pytorch_are_dealt_out_again(problem_of, valid_inputs, drawn):
    inputs = f"ptr = np.append(0, np.cumsum({drawn})); return [torch.from_numpy(ptr), torch.randn(int(ptr[-1]))]"
    degrees = degrees_of(valid_inputs(problem_of(inputs, sizes=SIZES)))
    assert has_empty_ends(degrees) and any(each.max() > 100 for each in degrees)


def test_row_numbers_follow_the_pointer(problem_of, valid_inputs):
    inputs = """
        cuts = torch.randint(1, edges, (n - 1,)).sort().values
        ptr = torch.cat([torch.tensor([0]), cuts, torch.tensor([edges])])
        return [ptr, torch.randn(edges), torch.repeat_interleave(ptr.diff())]"""
    cases = valid_inputs(problem_of(inputs, sizes=SIZES))
    assert has_empty_ends(degrees_of(cases))
    assert all(torch.equal(torch.repeat_interleave(ptr.diff()), rows) for ptr, _, rows in cases)


@pytest.mark.parametrize(
    "given",
    ["deg", "torch.repeat_interleave(torch.arange(n), deg)", "deg.cumsum(0) - deg", "deg.cumsum(0)"],
    ids=["lengths", "segment_ids", "starts", "ends"],
)
def test_segments_without_a_pointer_are_resized_too(problem_of, valid_inputs, given):
    inputs = f"deg = torch.randint(1, 9, (n,)); return [torch.randn(int(deg.sum()), width), {given}]"
    totals = [len(values) for values, _ in valid_inputs(problem_of(inputs, sizes=SIZES))]
    assert min(totals) == 0 and max(totals) > 1024


def test_a_hub_stays_affordable_where_work_grows_with_its_square(problem_of):
    forward = "return torch.cat([(x @ x.T).softmax(1) @ x for x in inputs[1].split(inputs[0].diff().tolist())])"
    problem = problem_of(RESIZABLE["cat"], sizes="n = 8; width = 256", forward=forward)
    assert {case.choices["degree"] for case in problem.plan(60, 0, {}) if case.family == "csr/hub"} == {300}


def test_a_constant_pointer_is_kept(problem_of, valid_inputs):
    problem = problem_of("return [torch.arange(n + 1) * 4, torch.randn(n * 4)]", sizes=SIZES)
    assert all((each == 4).all() for each in degrees_of(valid_inputs(problem)))


def test_rows_made_of_whole_blocks_stay_so(problem_of, valid_inputs):
    inputs = "ptr = F.pad((torch.randint(1, 5, (n,)) * 16).cumsum(0), (1, 0)); return [ptr, torch.randn(int(ptr[-1]))]"
    degrees = degrees_of(valid_inputs(problem_of(inputs, sizes=SIZES)))
    assert all((each % 16 == 0).all() for each in degrees) and has_empty_ends(degrees)


@pytest.mark.parametrize("told", [{"arguments": "top"}, {"forward": "return inputs[1] * top"}, {"last": ", top"}])
def test_a_maximum_that_the_model_is_told_is_a_promise(problem_of, valid_inputs, told):
    told = dict(told)
    inputs = f"""
        ptr = F.pad(torch.randint(1, top + 1, (n,)).cumsum(0), (1, 0))
        return [ptr, torch.randn(int(ptr[-1])){told.pop("last", "")}]"""
    degrees = degrees_of([case[:2] for case in valid_inputs(problem_of(inputs, sizes=SIZES, **told))])
    assert max(int(each.max()) for each in degrees) == 9 and has_empty_ends(degrees)


def test_a_constructor_argument_that_only_equals_the_maximum_promises_nothing(problem_of, valid_inputs):
    problem = problem_of(RESIZABLE["cat"], sizes="n = 40; width = 16", arguments="n, width")
    assert any(each.max() > 1024 for each in degrees_of(valid_inputs(problem)))
