"""`kprobe gate` around a stand-in for the judge, which takes verdicts and times from the candidates' comments."""

import hashlib
import json
import re
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from kprobe.batch.static_result import file_hash
from kprobe.cli import main
from kprobe.model.finding import Finding
from kprobe.model.result import Result
from kprobe.model.store import load_run
from tests.report.samples import make_run, make_timing


def candidate(verdict="pass", time=100, body=""):
    return f"# {verdict} {time}\n{body}\nclass ModelNew:\n    pass\n"


class StandIn:
    def __init__(self, options, out=None):
        self.options, self.on_status = options, print
        self.environment = make_run(device="cpu" if options.device == "cpu" else "cuda").environment

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def judge(self, tasks):
        return [(task, self.result(task)) for task in tasks]

    def result(self, task):
        text = Path(task.candidate).read_text()
        sides = {"candidate": task.candidate} | ({"rival": task.rival} if task.rival else {})
        times = {side: int(Path(path).read_text().split()[2]) for side, path in sides.items()}
        found = [
            path for folder in (*task.python_path, Path(task.candidate).parent) for path in Path(folder).glob("*.so")
        ]
        if "import ops" in text and not found:
            finding = Finding("KP803", "error", task.candidate, 1, 1, "ModuleNotFoundError: No module named 'ops'")
            return Result(candidate=task.candidate, verdict="broken", findings=(finding,), summary=finding.message)
        return Result(
            candidate=task.candidate,
            verdict="wrong" if any("bug" in path.read_text() for path in found) else text.split()[1],
            device=self.environment.device,
            timing=make_timing(**times),
            sources={task.candidate: text},
            reference_hash=file_hash(task.reference),
            libraries={path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in found},
        )


@pytest.fixture
def gate(checkout, tmp_path, monkeypatch):
    monkeypatch.setattr("kprobe.gate.live.JudgePool", StandIn)
    monkeypatch.setattr("kprobe.batch.JudgePool", StandIn)
    monkeypatch.setattr("kprobe.cli.options.begin_judging", lambda: None)

    def invoke(*arguments, status, output_format="json"):
        before = checkout.snapshot()
        options = ["--base", "main", "--out", str(tmp_path / "out"), "--output-format", output_format]
        done = CliRunner().invoke(main, ["gate", *options, *arguments], catch_exceptions=False)
        assert done.exit_code == status, done.output
        assert checkout.snapshot() == before
        if status == 2 or output_format != "json":
            return done.output
        comparison = json.loads(done.stdout)["comparison"]
        return {change["candidate"]: change for change in comparison["changes"]}, " ".join(comparison["notes"])

    return invoke


def outcomes(changes):
    return {Path(name).stem: change["outcome"] for name, change in changes.items()}


def test_every_kind_of_change(checkout, gate):
    names = {"same": "pass", "breaks": "pass", "known": "wrong", "mends": "crash", "slows": "pass", "goes": "pass"}
    checkout.commit(
        {f"candidates/{name}.py": candidate(verdict, body=f"{name} = 1\n" * 9) for name, verdict in names.items()}
        | {"candidates/reference.py": "", "candidates/helper.py": ""}
    )
    checkout.edit("candidates/breaks.py", "# pass", "# wrong")
    checkout.edit("candidates/mends.py", "# crash", "# pass")
    checkout.edit("candidates/slows.py", "100", "110")
    Path("candidates/known.py").rename("candidates/moved.py")
    Path("candidates/goes.py").unlink()
    checkout.write({"candidates/good.py": candidate(), "candidates/bad.py": candidate("cheat")})
    changes, _ = gate(status=1)
    assert outcomes(changes) == {
        "breaks": "worse",
        "slows": "slower",
        "bad": "new failure",
        "moved": "known failure",
        "mends": "better",
        "goes": "removed",
        "good": "ok",
        "same": "ok",
    }
    assert changes["candidates/moved.py"]["renamed_from"] == "candidates/known.py"
    assert changes["candidates/slows.py"]["time_ratio"]["median"] == pytest.approx(1.1, abs=0.01)


def test_the_limit_moves_and_the_emulator_gates_no_speed(checkout, gate, tmp_path):
    checkout.commit({"candidates/a.py": candidate(), "references/a.py": ""})
    checkout.edit("candidates/a.py", "100", "110")
    assert re.search(r"slower +candidates/a.py\n.*\+\d+\.\d%.*\nGate failed", gate(status=1, output_format="text"))
    assert not load_run(tmp_path / "out").comparison.passed
    assert "Gate failed: 1 slower" in (tmp_path / "out" / "index.html").read_text()
    gate("--max-slowdown", "15", status=0)
    assert "Speed was not gated" in gate("--device", "cpu", status=0)[1]


@pytest.mark.parametrize(
    ("reference", "arguments"),
    [
        ("references/a.py", []),
        ("candidates/reference.py", ["candidates/a.py"]),
        ("problem.py", ["--reference", "problem.py"]),
        ("problems/a.py", ["--references", "problems"]),
    ],
)
def test_a_changed_reference_is_reported_and_times_are_not_compared(checkout, gate, reference, arguments):
    checkout.commit({"candidates/a.py": candidate(), reference: "size = 1"})
    checkout.write({"candidates/a.py": candidate(time=200), reference: "size = 2"})
    (change,) = gate(*arguments, status=0)[0].values()
    assert (change["reference_changed"], change["time_ratio"]) == (True, None)


def test_a_model_under_another_name_is_not_removed(checkout, gate):
    model = "class Fast:\n    def forward(self): ..."
    checkout.commit({"candidates/a.py": candidate(), "candidates/b.py": candidate(), "candidates/reference.py": ""})
    checkout.write({"candidates/a.py": f"# broken 100\n{model}"})
    assert outcomes(gate(status=1)[0]) == {"a": "worse", "b": "ok"}


def test_both_sides_are_collected_by_the_entry(checkout, gate):
    checkout.commit({"candidates/a.py": candidate().replace("ModelNew", "Fast"), "references/a.py": ""})
    checkout.edit("candidates/a.py", "# pass", "# wrong")
    assert outcomes(gate("--entry", "Fast", status=1)[0]) == {"a": "worse"}


def test_from_a_subfolder_with_paths_that_only_one_side_has(checkout, gate, monkeypatch):
    checkout.commit({"sub/old/a.py": candidate(), "sub/references/a.py": "", "sub/references/b.py": "other"})
    monkeypatch.chdir("sub")
    shutil.rmtree("old")
    assert "there is no candidate left" in gate("old", status=2)
    checkout.write({"sub/new/b.py": candidate("wrong")})
    assert outcomes(gate("old", str(Path("new").absolute()), status=1)[0]) == {"a": "removed", "b": "new failure"}
    assert "nowhere does not exist" in gate("nowhere", status=2)
    assert "outside the repository" in gate("../..", status=2)


def test_a_change_that_cannot_be_judged_passes_only_if_allowed(checkout, gate, tmp_path):
    stuck = candidate("inconclusive", body="import mylib")
    files = {"candidates/a.py": stuck, "candidates/b.py": candidate(), "candidates/reference.py": ""}
    checkout.commit(files | {"src/mylib/__init__.py": "from . import ops", "src/mylib/ops.py": "", "src/other.py": ""})
    checkout.write({"src/other.py": "unrelated = True"})
    assert outcomes(gate(status=0)[0]) == {"a": "known failure", "b": "ok"}
    checkout.write({"src/mylib/ops.py": "SEVEN = 7"})
    assert re.search("Error: 1 changed candidate could not be judged. candidates/a.py.*--allow-unj", gate(status=2))
    assert load_run(tmp_path / "out").comparison.exit_status == 2
    change = gate("--allow-unjudged", status=0)[0]["candidates/a.py"]
    assert (change["outcome"], change["allowed"]) == ("not judged", True)


def test_a_changed_package_that_the_candidate_gets_from_elsewhere_is_not_judged(checkout, gate):
    files = {"candidates/a.py": candidate(body="import click"), "references/a.py": ""}
    checkout.commit(files | {"far/away/click/__init__.py": ""})
    gate(status=0)
    checkout.write({"far/away/click/__init__.py": "bug = True"})
    assert "does not import that package from this repository" in gate(status=2)


def test_changed_sources_of_an_installed_extension_are_not_judged(checkout, gate):
    checkout.commit({"candidates/a.py": candidate(), "references/a.py": "", "csrc/kernel.cu": "int good;"})
    checkout.write({"csrc/kernel.cu": "int bug;"})
    assert re.search("Error: .*csrc/kernel.cu changed.*set `build`", gate(status=2))


def test_a_change_that_could_not_be_timed_is_not_judged(checkout, gate, monkeypatch):
    checkout.commit({"candidates/a.py": candidate(), "references/a.py": ""})
    monkeypatch.setattr("kprobe.gate.live.against_rival", lambda *_: None)
    gate(status=0)
    checkout.edit("candidates/a.py", "100", "900")
    assert re.search("Error: .*could not be timed together", gate(status=2))


def test_a_branch_is_gated_from_where_it_left_the_base(checkout, gate):
    checkout.commit(
        {"candidates/a.py": candidate(), "candidates/b.py": candidate("wrong"), "candidates/reference.py": ""}
    )
    checkout.git("branch", "topic")
    tip = checkout.commit({"candidates/a.py": candidate("wrong"), "candidates/b.py": candidate()})
    checkout.git("switch", "-q", "topic")
    assert outcomes(gate(status=1)[0]) == {"a": "better", "b": "worse"}
    checkout.commit({"candidates/a.py": candidate("wrong")})
    assert outcomes(gate(status=1)[0]) == {"a": "worse", "b": "known failure"}
    assert outcomes(gate("--base", tip, status=1)[0]) == {"a": "known failure", "b": "worse"}


def package(build, **files):
    return {
        "pyproject.toml": f"[tool.kprobe]\nbuild = '{build}'\n",
        "candidates/a.py": candidate(body="import ops"),
        "references/a.py": "",
        "kernel.cu": "int good;",
    } | files


@pytest.mark.parametrize("build", ["cp kernel.cu ops.so", 'cp kernel.cu "$KPROBE_BUILD_DIR/ops.so"'])
def test_each_revision_loads_its_own_build(checkout, gate, build):
    checkout.commit(package(build))
    checkout.write({"kernel.cu": "int bug;"})
    assert outcomes(gate(status=1)[0]) == {"a": "worse"}


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        (package("echo cached > ops.so"), "the same library: make it rebuild"),
        (package("true", **{"candidates/b.py": candidate(), "references/b.py": ""}), "left no library"),
        (package("mkdir build; cp kernel.cu build/ops.so", **{"candidates/a.py": candidate()}), "left no library"),
        (package("", **{"pyproject.toml": "", "candidates/ops.so": "binary"}), "set `build`"),
    ],
    ids=["stale", "none", "installed elsewhere", "committed"],
)
def test_changed_sources_with_an_unchanged_binary_are_refused(checkout, gate, files, advice):
    checkout.commit(files)
    checkout.write({"kernel.cu": "// Only a comment.\nint  good; /* and layout */"})
    gate(status=0)
    checkout.write({"kernel.cu": "int bug;"})
    assert re.search(f"kernel.cu changed, but .*{advice}", gate(status=2))


def test_breaking_the_build_fails_even_if_the_candidates_do_not_notice(checkout, gate):
    checkout.commit(package("grep good kernel.cu", **{"candidates/a.py": candidate()}))
    checkout.write({"kernel.cu": "typo"})
    assert "The build of the working tree failed" in gate(status=1)[1]


def test_failed_builds(checkout, gate):
    checkout.commit(
        package('if grep -q typo kernel.cu; then echo "kernel.cu: error: typo"; false; else cp kernel.cu ops.so; fi')
    )
    checkout.write({"kernel.cu": "typo"})
    changes, notes = gate(status=1)
    assert changes["candidates/a.py"]["verdict"] == "broken"
    assert "kernel.cu: error: typo" in notes
    checkout.commit()
    assert "fails in both revisions: kernel.cu: error: typo" in gate(status=2)
    assert re.search("judged nothing.*does not build here", gate("--device", "cpu", "--allow-unjudged", status=2))
    checkout.write({"kernel.cu": "int bug;"})
    assert outcomes(gate(status=1)[0]) == {"a": "worse"}
