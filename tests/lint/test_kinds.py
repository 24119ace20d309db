"""Other spellings of each kind of cheat, of fault and of honest code."""

import pytest

from tests.lint.cases import codes, lint, read_cases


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
