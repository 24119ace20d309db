"""`init`, `doctor` and `extract`."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from kprobe.batch import doctor
from kprobe.cli import main
from kprobe.model.discovery import find_reference
from kprobe.wire.jobs import Gpu

CODE = "class ModelNew:\n    pass\n"
REFERENCE = "class Model:\n    pass\ndef get_inputs():\n    return []\n"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def kprobe(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def as_json(*arguments):
    result = kprobe(*arguments, "--output-format", "json")
    return result.exit_code, json.loads(result.stdout)


def test_init_makes_a_project_and_overwrites_nothing():
    assert kprobe("init").exit_code == 0
    candidate = Path("candidates/masked_mean.py")
    assert find_reference(candidate) == Path("references/masked_mean.py")
    assert "@SOURCE@" not in Path(".github/workflows/kprobe.yml").read_text()
    candidate.write_text("mine")
    Path(".gitignore").unlink()
    assert [file["status"] for file in as_json("init")[1]["files"]] == ["unchanged", "kept", "unchanged", "created"]
    assert candidate.read_text() == "mine"


def test_init_names_what_is_in_its_way():
    Path("references").touch()
    result = kprobe("init")
    assert result.exit_code == 2 and "a file stands where a folder is needed" in result.stderr


def test_extract_writes_pairs_and_overwrites_nothing():
    Path("a.md").write_text(f"user\n```\n{REFERENCE}```\nassistant\n```python\n{CODE}```\n")
    assert kprobe("extract", "a.md").exit_code == kprobe("extract", "a.md").exit_code == 0
    assert {str(path): path.read_text() for path in Path().glob("extracted/*/*.py")} == {
        "extracted/a/candidate.py": CODE,
        "extracted/a/reference.py": REFERENCE,
    }
    Path("extracted/a/candidate.py").write_text("mine")
    assert as_json("extract", "a.md")[1]["extracted"][0]["candidate"] == "extracted/a-2/candidate.py"
    assert Path("extracted/a/candidate.py").read_text() == "mine"


def test_extract_keeps_a_guess_from_being_run():
    Path("a.jsonl").write_text(json.dumps({"id": 7, "text": "class ModelNew:\n def f(self):\n if self.a:\n b()\n c()"}))
    status, output = as_json("extract", "a.jsonl", "--candidate-field", "text", "--name-field", "id")
    (found,) = output["extracted"]
    assert (status, found["candidate"]) == (1, "extracted/7/candidate.py.ambiguous")
    assert Path("a.jsonl").read_text()[found["obstacle"]["column"] - 1 :].startswith("c()")


def checks():
    status, output = as_json("doctor")
    return status, {check["name"]: check for check in output["checks"]}


def test_doctor_finds_this_machine_fit():
    status, found = checks()
    assert status == 0 and found["compiler"]["status"] == found["torch"]["status"] == "ok"
    assert {"cuda", "driver", "device", "profilers", "sandbox", "cache", "triton"} < set(found)


def test_doctor_says_how_to_mend(monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setenv("KPROBE_CACHE_DIR", "file/cache")
    status, found = checks()
    assert status == 1
    assert "point it at g++" in found["compiler"]["help"] and "KPROBE_CACHE_DIR" in found["cache"]["help"]


@pytest.mark.parametrize(("driver", "status"), [("535.104.05", "warning"), ("580.65.06", "ok")])
def test_doctor_holds_the_driver_against_torch(driver, status):
    assert doctor._driver([Gpu("GPU-0", "H100", "9.0", 1, driver)], "13.0").status == status


@pytest.mark.parametrize(("typed", "offered"), [("kprobe doc", "doctor"), ("kprobe run --device cp", "cpu")])
def test_the_shell_completes(typed, offered):
    asking = {"_KPROBE_COMPLETE": "bash_complete", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert CliRunner().invoke(main, env=asking).stdout == f"plain,{offered}\n"


@pytest.mark.parametrize(("no_color", "is_colored"), [("", True), ("1", False)])
def test_no_color_outranks_forced_color(no_color, is_colored):
    Path("a.py").write_text("class ModelNew(\n")
    output = CliRunner().invoke(main, ["lint", "a.py"], env={"FORCE_COLOR": "1", "NO_COLOR": no_color}).stdout
    assert "KP101" in output and ("\x1b[" in output) is is_colored
