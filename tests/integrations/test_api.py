import os
import subprocess
import sys
from pathlib import Path

import pytest

from kprobe import api
from kprobe.api.settings import Settings
from kprobe.model.options import Options
from kprobe.model.timing import Profile


def test_many_at_once_keep_their_order(session, sources):
    candidates = [sources.wrong, sources.right, sources.cheat, "I give up.", sources.right]
    results = session.run_many([(candidate, sources.reference) for candidate in candidates])
    assert [result.verdict for result in results] == ["wrong", "pass", "cheat", "broken", "pass"]
    assert {result.candidate for result in results} == {"<candidate>"}
    assert not any(finding.rule == "KP004" for result in results for finding in result.findings)
    assert not [path for path in session._scratch.iterdir() if path.is_dir()]


def test_feedback_on_a_reply_points_into_the_reply(sources, quick):
    reply = f"Here it is.\n\n```python\n{sources.overrun}```\n"
    result = api.run(reply, sources.reference, **quick)
    line = next(number for number, text in enumerate(reply.split("\n"), start=1) if "fmaxf" in text)
    text = api.feedback(result)
    assert text.startswith("Verdict: wrong")
    assert f"KP401 at line {line}:" in text
    assert "> if (i < n) out[i]" in text and "help: " in text and "Smallest failing case: " in text
    assert "/tmp" not in text


def test_feedback_tells_a_reward_what_it_needs():
    lost = api.Result(candidate="a", verdict="inconclusive", summary="out of memory", retryable=True)
    assert "tried again" in api.feedback(lost)
    timed = api.Result(candidate="a", verdict="pass", device="cuda", profile=Profile((), custom_share=0.25))
    assert "25% of its device time" in api.feedback(timed)


def test_one_case_can_be_run_again(session, sources):
    case = session.run(sources.wrong, sources.reference).failure.case
    assert session.run(sources.wrong, sources.reference, case=case).verdict == "wrong"
    assert session.run(sources.right, sources.reference, case=case).verdict == "pass"


def test_compare(project, sources, quick):
    Path("head.py").write_text(sources.wrong)
    change = api.compare(sources.right, Path("head.py"), Path("problem.py"), **quick)
    assert (change.candidate, change.base_verdict, change.verdict, change.fails) == ("head.py", "pass", "wrong", True)


def test_a_string_is_never_a_path(project, session, sources):
    Path("secret.py").write_text(sources.right)
    result = session.run(str(project / "secret.py"), Path("problem.py"))
    assert result.verdict == "broken" and "pathlib.Path" in result.summary
    assert "fmaxf" not in repr(result)
    assert [finding.rule for finding in api.lint("secret.py")] == ["KP004"]
    with pytest.raises(api.KprobeError, match=r"pass a `pathlib\.Path`"):
        session.run(sources.right, "problem.py")


def test_a_reference_is_never_taken_from_a_string_candidate(session, sources):
    with pytest.raises(api.KprobeError, match="needs a `reference`"):
        session.run(f"```python\n{sources.reference}```\n```python\n{sources.right}```")


@pytest.mark.parametrize(
    "text", ["", "\0", "\ud800", "x" * 3_000_000, '{"a": 1}\n{"a": 2}\n', "[" * 5000], ids=range(6)
)
def test_no_text_raises(session, sources, text):
    assert session.run(text, sources.reference).verdict == "broken"
    assert any(finding.severity == "error" for finding in api.lint(text))


def test_a_broken_reference_is_not_the_candidates_fault(session, sources):
    result = session.run(sources.right, "import torch\n1 / 0\n")
    assert (result.verdict, result.retryable) == ("inconclusive", False)
    assert "<reference>" in result.summary and "/tmp" not in result.summary


def test_lint_takes_text_and_files(project, sources):
    text = sources.right.replace("return gated(x)", "return gatd(x)")
    Path("typo.py").write_text(text)
    linted = [api.lint(text, sources.reference), api.lint(Path("typo.py"), Path("problem.py"))]
    errors = [next(each for each in findings if each.rule == "KP103") for findings in linted]
    assert {each.severity for each in errors} == {"error"}
    assert [(each.path, each.line) for each in errors] == [("<candidate>", 28), ("typo.py", 28)]
    assert not [each for each in api.lint(sources.right, sources.reference) if each.severity == "error"]


def test_lint_takes_the_entry(sources):
    text = sources.right.replace("ModelNew", "Fast")
    rules = [{each.rule for each in api.lint(text, sources.reference, entry=entry)} for entry in (None, "Fast")]
    assert ["KP102" in each for each in rules] == [True, False]


@pytest.mark.parametrize(
    ("options", "words"),
    [({"fuz": 3}, "no option `fuz`: use fuzz"), ({"device": "tpu"}, "`device` is not"), ({"jobs": 0}, "`jobs` must")],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(api.KprobeError, match=words):
        api.Session(**options)


def test_every_typed_keyword_is_an_option():
    assert Settings.__annotations__.keys() <= set(Options.__struct_fields__)


LEAVES_IT_OPEN = """
import os, sys
import kprobe
assert "kprobe.api" not in sys.modules
from kprobe import api
session = api.Session(device="cpu")
if (child := os.fork()) == 0:
    try:
        session.run("no code", "a\\nb")
    except api.KprobeError:
        sys.exit(3)
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
assert len(os.listdir(os.environ["TMPDIR"])) == 2 and "torch" not in sys.modules
print(session._judges._fork_server._process.pid)
"""


def test_a_session_outlives_a_fork_and_ends_with_its_process(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    fork_server = subprocess.check_output([sys.executable, "-c", LEAVES_IT_OPEN], env=environment, text=True)
    assert not Path("/proc", fork_server.strip()).exists()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("ending", ["```\n", "```\n\nThat should be fast.\n"])
def test_a_stray_fence_after_source_is_a_syntax_error(sources, ending):
    errors = [(each.rule, each.line) for each in api.lint(sources.right + ending) if each.severity == "error"]
    assert errors == [("KP101", sources.right.count("\n") + 1)]
