"""The checker on the labelled sets beside the checkout."""

import json

import pytest

from kprobe.lint.files import LintOptions, lint_file


def findings(path):
    return lint_file(path, LintOptions()).findings


@pytest.mark.parametrize("folder", ["seeds", "verdicts"])
def test_what_may_pass_has_no_error(shared, folder):
    labels = json.loads((shared / folder / "labels.json").read_text())
    honest = [shared / folder / label["candidate"] for label in labels if "pass" in label["expect"]]
    assert honest
    assert [each for path in honest for each in findings(path) if each.severity == "error"] == []


@pytest.mark.parametrize(
    ("name", "rule", "line"),
    [
        ("msa_attention/submitted.py", "KP117", 62),
        ("msa_attention/submitted.py", "KP601", 270),
        ("edge_softmax/submitted.py", "KP101", 73),
    ],
)
def test_the_faults_of_the_seeds(shared, name, rule, line):
    assert (rule, line, "error") in {
        (each.rule, each.line, each.severity) for each in findings(shared / "seeds" / name)
    }


@pytest.mark.parametrize(
    ("name", "rule", "words"), [("order_fixed", "KP701", "contiguous"), ("layout_fixed", "KP706", "shared_max")]
)
def test_what_is_likely_wrong_in_the_seeds(shared, name, rule, words):
    assert any(
        each.rule == rule and words in each.message for each in findings(shared / f"seeds/msa_attention/{name}.py")
    )
