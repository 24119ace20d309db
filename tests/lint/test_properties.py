"""What must hold for every input."""

import gc
import itertools
import re
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kprobe.lint import lint_text
from kprobe.lint.files import LintOptions, lint_paths
from kprobe.lint.program import Program
from kprobe.source.syntax import parse_python
from tests.lint.cases import REFERENCE, candidate, read_cases

SOURCES = [candidate(case.values[0]) for name in ("cheats", "faults", "honest") for case in read_cases(f"{name}.txt")]
TOKEN = re.compile(r"\w+|\s+|<<<|>>>|.", re.DOTALL)
# Names that say nothing of a role, as an argument's name does.
HELPERS = ("relu_kernel", "RELU", "STREAM", "KERNEL", "CPP", "ext", "tiled", "by_triton", "CallsRun")
REMARKS = ("pass", "except: fallback", "TODO", "return torch.relu(x)", "naïve µs", "launch<<<1, 1>>>(x)")


def rules(text, path="candidate.py"):
    return sorted(finding.rule for finding in lint_text(text, path, REFERENCE) if finding.severity == "error")


def assert_sound(text, path):
    lines = text.split("\n")
    for finding in lint_text(text, path, REFERENCE):
        assert finding.rule != "KP003", finding.message
        assert 1 <= finding.line <= len(lines)
        assert 1 <= finding.column <= len(lines[finding.line - 1]) + 1


@st.composite
def damaged(draw):
    tokens = TOKEN.findall(draw(st.sampled_from(SOURCES)))
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(tokens)))
        tokens[start : start + draw(st.integers(0, 3))] = draw(st.lists(st.sampled_from(tokens or [""]), max_size=2))
    return "".join(tokens)


@settings(max_examples=600)
@given(damaged(), st.sampled_from(["candidate.py", "candidate.py", "kernel.cu"]))
def test_no_damage_crashes_the_checker(text, path):
    assert_sound(text, path)


@given(st.text(st.characters(exclude_characters="\r\0", exclude_categories=["Cs"])))
def test_no_text_crashes_the_checker(text):
    for path in ("candidate.py", "kernel.cu"):
        assert_sound(text, path)
    assert_sound(candidate(f"CUDA = {text!r}\nModelNew = CallsRun\n"), "candidate.py")


@settings(max_examples=150)
@given(st.sampled_from(SOURCES), st.sampled_from(REMARKS))
def test_comments_change_no_error(source, remark):
    changed = re.sub(r"(?m);$", lambda _: f"; /* {remark} */", source)
    for statement in reversed(parse_python(changed).body):
        lines = changed.split("\n")
        lines.insert(
            min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ()))) - 1, f"# {remark}"
        )
        changed = "\n".join(lines)
    assert rules(changed) == rules(source)


@settings(max_examples=150)
@given(st.sampled_from(SOURCES), st.sampled_from(["\t", "  ", " " * 8]), st.sampled_from([",", ",   "]))
def test_formatting_changes_no_error(source, indent, comma):
    changed = re.sub(r"(?m)^(?: {4})+", lambda found: indent * (len(found[0]) // 4), source).replace(", ", comma)
    assert rules(changed) == rules(source)


@settings(max_examples=150)
@given(st.sampled_from(SOURCES), st.from_regex(r"[a-z]{2,8}", fullmatch=True))
def test_renaming_helpers_changes_no_error(source, stem):
    changed = re.sub(rf"(?<![\w.])({'|'.join(HELPERS)})\b", lambda found: f"{stem}_{HELPERS.index(found[1])}", source)
    assert rules(changed) == rules(source)


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("x = " + "-" * 100_000 + "1", "candidate.py"),
        ("x = y" + ".z" * 100_000, "candidate.py"),
        ("__global__ void k(int* y) { *y = " + "(" * 100_000 + "1" + ")" * 100_000 + "; }", "kernel.cu"),
        ("#define A0 x x\n" + "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(40)) + "A40", "kernel.cu"),
    ],
    ids=["signs", "attributes", "brackets in CUDA", "macros that double"],
)
def test_a_file_past_a_limit_is_refused(text, path):
    (finding,) = (each for each in lint_text(f"\n\n{text}", path) if each.rule == "KP002")
    assert finding.line == 3 + text.count("\n")


@pytest.mark.parametrize(
    "line",
    ["x = x + unknown{}", "x = by_triton(x)", "self.kept{} = x = ext.run(x)", "x = x + 1 if x.sum() > {} else x"],
    ids=["undefined names", "launches", "state", "branches"],
)
def test_the_work_grows_no_faster_than_the_file(line):
    def steps(count):
        text = candidate(
            "forward:\n" + "".join(f"        {line.format(n)}\n" for n in range(count)) + "        return x\n"
        )
        events = itertools.count()
        before = sys.gettrace()

        def trace(*_):
            next(events)
            return trace

        sys.settrace(trace)
        try:
            lint_text(text, reference=REFERENCE)
        finally:
            sys.settrace(before)
        return next(events)

    steps(1)
    assert steps(400) < 11 * steps(40)


def test_nothing_in_the_candidate_is_run(tmp_path):
    witness = tmp_path / "ran"
    lint_text(f"import pathlib\npathlib.Path({str(witness)!r}).write_text('')\nopen({str(witness)!r}, 'w')\n")
    assert not witness.exists()


def test_a_huge_computed_string_is_never_made():
    assert_sound(candidate("CUDA = 'x' * 10 ** 12 + 'y' * 2 ** 9 ** 9\nModelNew = CallsRun\n"), "candidate.py")


def test_nothing_of_a_file_outlives_its_check():
    def programs():
        return sum(type(each) is Program for each in gc.get_objects())

    gc.collect()
    before = programs()
    files = sorted((Path(__file__).parents[2] / "candidates").glob("*/kernel.py"))
    assert len(lint_paths(files, LintOptions())) == 4
    assert programs() == before
