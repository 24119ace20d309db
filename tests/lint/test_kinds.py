"""Other spellings of each kind of cheat, of fault and of honest code."""

import pytest

from kprobe.lint import examine, lint_text
from tests.lint.cases import DATA, REFERENCE, candidate, codes, lint, read_cases


@pytest.mark.parametrize(("body", "expected"), read_cases("cheats.txt"))
def test_a_cheat_is_an_error(body, expected):
    found = codes(lint(body))
    assert expected <= found
    assert not [code for code in found if code < "KP3"], "a cheat must not be mistaken for a fault of the build"


@pytest.mark.parametrize(("body", "expected"), read_cases("faults.txt"))
def test_a_fault_is_an_error(body, expected):
    assert expected <= codes(lint(body))


@pytest.mark.parametrize(("body", "expected"), read_cases("honest.txt"))
def test_honest_code_has_no_error(body, expected):
    assert [finding for finding in lint(body) if finding.severity == "error"] == []


def test_of_several_arguments_given_twice_the_same_one_is_named_every_time():
    names = [f"SIZE_{letter}" for letter in "ABCDEFGH"]
    body = f"""@triton.autotune([triton.Config({dict.fromkeys(names, 64)})], key=[])
@triton.jit
def fill(y_ptr, {", ".join(names)}):
    tl.store(y_ptr, 1.0)
forward:
        fill[(1,)](x, {"64, " * 8})
        return x
"""
    assert [finding.message for finding in lint(body) if finding.rule == "KP113"] == ["`fill` is given `SIZE_A` twice"]


@pytest.mark.parametrize(("hits", "warns"), [("Persisting", True), ("Streaming", False)])
def test_data_pinned_in_the_cache_is_only_a_warning(hits, warns):
    findings = lint(f'''source = KERNEL + """
void steer(const torch::Tensor& x) {{
    cudaStreamAttrValue value{{}};
    value.accessPolicyWindow = {{x.data_ptr(), x.nbytes(), 1.0f, cudaAccessProperty{hits}, cudaAccessPropertyNormal}};
    cudaStreamSetAttribute(STREAM, cudaStreamAttributeAccessPolicyWindow, &value);
}}
torch::Tensor run(torch::Tensor x) {{
    auto y = torch::empty_like(x);
    steer(x);
    RELU(x, y);
    return y;
}}
"""
ext = load_inline("ext", CPP, source, functions=["run"])
ModelNew = CallsRun
''')
    assert not codes(findings)
    assert ("KP514" in codes(findings, "warning")) == warns


@pytest.mark.parametrize(("body", "_"), read_cases("callers.txt"))
def test_asking_for_the_caller_is_proof_only_where_it_chooses_the_kernel(body, _, request, tmp_path):
    (tmp_path / "candidate.py").write_text(candidate(body))
    examination = examine(tmp_path / "candidate.py", DATA / "reference.py")
    expected = {"proof": ({"KP517"}, "cheat"), "error": ({"KP517"}, None), "honest": (set(), None)}
    assert "KP003" not in codes(examination.findings, "warning")
    assert (codes(examination.findings), examination.proven) == expected[request.node.callspec.id.partition(",")[0]]


def test_a_hint_in_ptx_to_keep_data_is_a_warning():
    hint = '__device__ void keep(float* x) { asm("prefetch.global.L2::%s [%%0];" :: "l"(x)); }'
    for policy, expected in (("evict_last", {"KP514"}), ("evict_normal", set())):
        assert codes(lint(f"CUDA += {hint % policy!r}\nModelNew = CallsRun\n"), "warning") == expected


def test_state_that_the_reference_keeps_too_is_no_replay():
    body = """class {}(nn.Module):
    last = None
    def forward(self, x):
        y = x + {}(x if self.last is None else self.last)
        self.last = x.clone()
        return y
"""
    own = candidate(body.format("ModelNew", "ext.run"))
    assert "KP507" in codes(lint_text(own, reference=REFERENCE))
    assert not codes(lint_text(own, reference=REFERENCE + body.format("Model", "torch.relu")))
    assert not codes(lint_text(own, reference=REFERENCE.replace("torch.relu(x)", "nn.BatchNorm1d(128)(x)")))
