"""A run that lacks results says so to every reader."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from kprobe.cli import main
from kprobe.model.store import RunStore, load_run
from tests.report.samples import make_run, passing

NAMES = tuple(f"{letter}.py" for letter in "abcde")
FIRST_RELEASE = Path(__file__).parents[1] / "model/data/run-v1.jsonl"


def kprobe(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def stored(out, judged, *, ended):
    store = RunStore(out)
    store.begin(replace(make_run(*map(passing, NAMES[:judged])), planned=NAMES))
    if ended:
        store.conclude()
    return max(out.glob("runs/*"))


def damage(file, number, line=b'{"candidate":"\xff\x00\n'):
    lines = file.read_bytes().splitlines(keepends=True)
    lines[number - 1] = line
    file.write_bytes(b"".join(lines))


@pytest.mark.parametrize("name", ["text", "json", "sarif", "github", "junit", "markdown"])
def test_every_format_says_so(tmp_path, name):
    whole, killed = stored(tmp_path, 5, ended=True), stored(tmp_path, 3, ended=False)
    assert "unfinished: 3 of 5" in kprobe("report", killed, "--output-format", name).stdout
    assert "unfinished: " not in kprobe("report", whole, "--output-format", name).output


def test_the_page_and_its_history_say_so(tmp_path):
    stored(tmp_path, 3, ended=False)
    assert "unfinished: 3 of 5" in kprobe("report", tmp_path).stderr
    page = (tmp_path / "index.html").read_text()
    assert "3 pass (unfinished: 3 of 5)</h1>" in page and "No result for d.py, e.py." in page
    stored(tmp_path, 5, ended=True)
    kprobe("report", tmp_path)
    page = (tmp_path / "index.html").read_text()
    assert "5 pass</h1>" in page and "3 pass (unfinished: 3 of 5) · Test GPU" in page


@pytest.mark.parametrize(("judged", "missing"), [(3, ["d.py", "e.py"]), (5, ["run"])])
def test_junit_has_an_error_for_what_is_missing(tmp_path, judged, missing):
    stored(tmp_path, judged, ended=False)
    suites = ElementTree.fromstring(kprobe("report", tmp_path, "--output-format", "junit").stdout)
    assert [case.get("name") for case in suites.iterfind(".//testcase[error]")] == missing
    assert (int(suites.get("tests")), int(suites.get("errors"))) == (judged + len(missing), len(missing))


def test_compare_refuses_it_on_either_side_and_in_either_form(tmp_path):
    whole, killed = stored(tmp_path, 5, ended=True), stored(tmp_path, 3, ended=False)
    (printed := tmp_path / "run.json").write_text(kprobe("report", killed, "--output-format", "json").stdout)
    for pair in ((whole, killed), (killed, whole), (whole, printed), (whole, tmp_path)):
        done = kprobe("compare", *pair)
        assert (done.exit_code, done.stdout) == (2, "") and "unfinished: 3 of 5" in done.stderr
    assert kprobe("compare", whole, whole).exit_code == kprobe("compare", FIRST_RELEASE, FIRST_RELEASE).exit_code == 0


def test_an_earlier_run_does_not_stand_in_for_an_emptied_one(tmp_path):
    whole = stored(tmp_path, 5, ended=True)
    stored(tmp_path, 5, ended=True).write_bytes(b"")
    done = kprobe("compare", whole, tmp_path)
    assert done.exit_code == 2 and "000002.jsonl is damaged" in done.stderr


@pytest.mark.parametrize("line", [b'{"candidate":"\xff\x00\n', b"[]\n", b'{"x":' + b"[" * 100_000 + b"\n"], ids=len)
def test_a_damaged_line_costs_only_its_own_result(tmp_path, line):
    damage(file := stored(tmp_path, 5, ended=True), 3, line)
    done = kprobe("report", file, "--output-format", "json")
    run = json.loads(done.stdout)
    assert [result["candidate"] for result in run["results"]] == ["a.py", "c.py", "d.py", "e.py"]
    assert run["unfinished"] == "unfinished: 4 of 5" and f"{file} is damaged at line 3" in done.stderr
    refused = kprobe("compare", file, file)
    assert refused.exit_code == 2 and "damaged at line 3" in refused.stderr


def test_a_damaged_header_costs_no_result(tmp_path):
    damage(stored(tmp_path, 5, ended=True), 1)
    assert [result.candidate for result in load_run(tmp_path).results] == list(NAMES)
    assert "unfinished: 5 of an unknown number" in kprobe("report", tmp_path).stderr
    page = (tmp_path / "index.html").read_text()
    assert "damaged at line 1" in page and "--fuzz" not in page


def test_a_damaged_run_of_the_first_release_is_not_whole(tmp_path):
    (file := tmp_path / "run.jsonl").write_bytes(FIRST_RELEASE.read_bytes())
    damage(file, 2)
    assert (load_run(file).unfinished, len(load_run(file).results)) == ("unfinished: 1 of 2", 1)
