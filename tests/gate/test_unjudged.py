"""What the gate decides where it saw less than the whole change, and what it shows of a fall to `fragile`."""

import pytest

from kprobe.gate import decide
from kprobe.model.finding import Finding
from kprobe.model.result import Coverage, FamilyCount, Result
from kprobe.report.formats import render_run
from tests.report.samples import make_run


def result(verdict, rule=None, summary="", name="a.py", **fields):
    findings = (Finding(rule, "warning", name, 1, 1, summary),) if rule else ()
    return Result(candidate=name, verdict=verdict, findings=findings, summary=summary, **fields)


def crash(passed):
    families = (FamilyCount("declared", "valid", passed=passed, failed=1),)
    return result(
        "crash", coverage=Coverage(families=families, mode="eval", declared_sizes={}, ran_declared_sizes=True)
    )


def change(base, head, edited=True):
    return decide.changed(base, head, None, strict=False, renamed_from=None, edited=edited)


def conclude(*changes, allow=False):
    return decide.conclude("main", changes, 0.05, [], allow_unjudged=allow)


PASS, WRONG = result("pass"), result("wrong")
NO_TRITON = result("inconclusive", "KP814", "it imports `triton`, which is not installed here")
NO_MODULE = result("broken", "KP803", "importing it raises ModuleNotFoundError: No module named 'scipy'")
OLD_COMPILER = result("broken", "KP802", "unknown option -std=c++23")
FELL_BACK = result("cheat", "KP901", "no kernel of its own runs")
OTHER = change(result("pass", name="b.py"), result("pass", name="b.py"), edited=False)


@pytest.mark.parametrize("stuck", [NO_TRITON, NO_MODULE, OLD_COMPILER, FELL_BACK, crash(passed=0)])
def test_a_change_that_ran_on_neither_side_is_not_judged(stuck):
    refused = conclude(change(stuck, stuck), OTHER)
    assert (refused.exit_status, refused.changes[0].outcome) == (2, "not judged")
    assert stuck.summary in refused.obstacle
    assert conclude(change(stuck, stuck), OTHER, allow=True).exit_status == 0
    assert conclude(change(stuck, stuck, edited=False), OTHER).exit_status == 0
    assert conclude(change(stuck, stuck, edited=False), allow=True).exit_status == 2


@pytest.mark.parametrize(
    ("base", "head", "outcome"),
    [
        (PASS, NO_TRITON, "not judged"),
        (WRONG, NO_TRITON, "not judged"),
        (PASS, NO_MODULE, "worse"),
        (NO_TRITON, OLD_COMPILER, "worse"),
        (NO_MODULE, WRONG, "new failure"),
        (FELL_BACK, WRONG, "new failure"),
        (NO_MODULE, PASS, "better"),
        (OLD_COMPILER, WRONG, "known failure"),
        (crash(passed=3), crash(passed=3), "known failure"),
        (PASS, result("inconclusive", "KP810"), "worse"),
    ],
)
def test_where_only_one_side_ran(base, head, outcome):
    assert change(base, head).outcome == outcome


def test_a_new_candidate_must_be_judged_and_a_regression_outranks_it():
    new = decide.added(NO_TRITON, strict=False)
    assert conclude(new, OTHER).exit_status == 2
    assert [conclude(new, change(PASS, WRONG), allow=allow).exit_status for allow in (False, True)] == [1, 1]


def test_an_edit_to_the_library_alone_is_not_excused_as_a_flicker():
    base, head = (result(verdict, candidate_hash="same") for verdict in ("wrong", "crash"))
    assert [change(base, head, edited).outcome for edited in (False, True)] == ["known failure", "worse"]


@pytest.fixture
def crowded():
    """One fall to `fragile`, last by name, among more known failures than a summary has rows."""
    known = [result("wrong", "KP801", "differs", f"k{index}.py") for index in range(250)]
    fragile = result("fragile", "KP401", "reads past the end", "z.py")
    changes = [change(result("pass", name="z.py"), fragile), *(change(each, each, edited=False) for each in known)]
    return make_run(*known, fragile, comparison=conclude(*changes))


def test_a_fall_to_fragile_heads_the_summary_and_the_warnings(crowded):
    summary = render_run(crowded, "markdown")
    assert crowded.comparison.passed
    assert "1 candidate went from pass to fragile: z.py." in summary
    assert "| **ok, now fragile** | ` z.py `" in summary and "### ` z.py `" in summary
    assert render_run(crowded, "github").startswith("::warning title=kprobe gate,file=z.py,line=1,col=1::From pass to")
