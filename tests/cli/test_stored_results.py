"""What `kprobe run` stores, keeps and leaves alone. Lint decides these candidates, so nothing is built."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from kprobe.batch import JudgePool, devices, pool
from kprobe.build import Builder
from kprobe.cli import main
from kprobe.model.case import Case
from kprobe.model.case_store import CaseStore, load_case
from kprobe.model.errors import KprobeError
from kprobe.model.extension import BuildRequest
from kprobe.model.options import Options, Task
from kprobe.model.ownership import NSYS_REPORT, TRACE, require_own
from kprobe.model.result import Failure
from kprobe.model.store import load_run
from kprobe.report.terminal import render_result
from tests.report.samples import racing

REFERENCE = "import sizes\nclass Model:\n    pass\ndef get_inputs():\n    return []\n"
CANDIDATE = (
    "import helper, late\nimport library.ops\nfrom wheel_made import f\nload(sources=['k.cu'])\nclass ModelNew(\n"
)
CASE = Case("values/normal", "valid", 0)
SAMPLE = "level_1_problem_1_sample_0_kernel.py"
SITE = "outside/site-packages"


def put(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def wheel(name, version="1", content="a", requires=""):
    return {
        f"{SITE}/{name}/__init__.py": "",
        f"{SITE}/{name}-1.dist-info/METADATA": f"Name: {name}\nVersion: {version}\n{requires}",
        f"{SITE}/{name}-1.dist-info/RECORD": f"{name}/__init__.py,sha256={content},0\n",
    }


class IdleForkServer:
    """No candidate here gets as far as a judge, so torch need not be imported for one."""

    def __init__(self, scratch, settings):
        pass

    def close(self, *, is_unused):
        assert is_unused


@pytest.fixture(scope="module")
def machine():
    return devices.survey_machine(Options(device="cpu"))


@pytest.fixture(autouse=True)
def judged(tmp_path, monkeypatch, machine):
    """Makes a project, and gives the candidates that have been judged."""
    monkeypatch.chdir(tmp_path)
    put({"candidates/a/kernel.py": CANDIDATE, "candidates/a/helper.py": "import deeper\n", "candidates/a/k.cu": ""})
    put({"candidates/a/deeper.py": "", "references/a.py": REFERENCE, "references/sizes.py": ""})
    put({"candidates/b/kernel.py": "class ModelNew(\n", "references/b.py": "class Model:\n    pass\n"})
    put({"outside/path/library/ops.py": "import other\n", "outside/path/other.py": ""})
    put(wheel("wheel_made", requires="Requires-Dist: needed>=1\n") | wheel("needed") | wheel("unrelated"))
    monkeypatch.setattr(sys, "path", [sys.path[0], str(tmp_path / "outside/path"), str(tmp_path / SITE), *sys.path])
    monkeypatch.setattr(pool, "ForkServer", IdleForkServer)
    monkeypatch.setattr(pool, "survey_machine", lambda _: machine)
    monkeypatch.setattr("kprobe.batch.dependencies._ALWAYS_IMPORTED", ())
    names, judge_one = [], JudgePool.judge_one
    monkeypatch.setattr(
        JudgePool, "judge_one", lambda self, task: names.append(task.candidate) or judge_one(self, task)
    )
    return names


def kprobe(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def resumed(judged, *arguments):
    """The problems that are judged again."""
    judged.clear()
    done = kprobe("run", "--resume", *arguments, "--output-format", "json")
    assert (len(json.loads(done.stdout)["results"]), load_run(Path("reports")).unfinished) == (2, None)
    return sorted(Path(name).parent.name for name in judged)


CHANGES = {
    "a module that its module imports": {"candidates/a/deeper.py": "x = 1"},
    "a module that appears": {"candidates/a/late.py": ""},
    "a source": {"candidates/a/k.cu": "int x;"},
    "a header that appears": {"candidates/a/late.cuh": ""},
    "the reference's module": {"references/sizes.py": "n = 2"},
    "a library on the path": {"outside/path/library/ops.py": "import other\nx = 1"},
    "a library's data": {"outside/path/library/table.json": "{}"},
    "what a library imports": {"outside/path/other.py": "x = 1"},
    "a package built anew": wheel("wheel_made", content="b", requires="Requires-Dist: needed>=1\n"),
    "a package edited in place": {f"{SITE}/wheel_made/__init__.py": "x = 1"},
    "a package that one requires": wheel("needed", version="2"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_resume_judges_again_what_read_a_change(judged, monkeypatch, change):
    kprobe("run")
    monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic: now() + 60)  # a folder's listing is kept briefly
    put(CHANGES[change])
    assert resumed(judged) == ["a"]


def test_a_header_on_the_compilers_search_path_counts_for_resuming_and_for_the_cache(judged, monkeypatch):
    put({"outside/include/scale.h": "#define SCALE 1"})
    monkeypatch.setenv("CPATH", str(Path("outside/include").absolute()))
    request = BuildRequest(name="empty", sources=())
    kprobe("run")
    key = Builder("cpu").key(request)
    assert resumed(judged) == []
    put({"outside/include/scale.h": "#define SCALE 22"})
    assert resumed(judged) == ["a", "b"] and Builder("cpu").key(request) != key


def test_resume_keeps_what_read_no_change(judged, monkeypatch):
    kprobe("run")
    put({"candidates/a/unused.py": "", "candidates/a/deeper.py": ""} | wheel("unrelated", version="2"))
    assert resumed(judged, "--jobs", "1") == []
    CaseStore(Path("reports")).keep(Task("candidates/b/kernel.py", "references/b.py"), CASE, Options())
    assert resumed(judged) == ["b"]
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    assert resumed(judged) == ["a", "b"]
    assert resumed(judged, "--entry", "Other") == ["a", "b"]


@pytest.mark.parametrize("code", ["table = numpy.load(name)", "importlib.import_module('size_' + name)"])
def test_resume_never_keeps_what_it_cannot_follow(judged, code):
    put({"references/sizes.py": code})
    kprobe("run")
    assert resumed(judged) == ["a"]


def test_a_result_is_not_kept_for_a_library_that_changed_while_it_was_judged(judged, monkeypatch):
    with monkeypatch.context() as patch:
        judge_one = JudgePool.judge_one

        def disturbed(self, task):
            time.sleep(0.02)  # a file's times come from a coarse clock
            put({"outside/path/other.py": "x = 1"})
            return judge_one(self, task)

        patch.setattr(JudgePool, "judge_one", disturbed)
        kprobe("run", "--jobs", "1")
    assert resumed(judged) == ["a"]


@pytest.mark.parametrize(("line", "again"), [(1, []), (2, ["a"])])
def test_resume_names_a_damaged_line_and_judges_its_candidate_again(judged, line, again):
    kprobe("run", "--jobs", "1")
    lines = (file := Path("reports/runs/000001.jsonl")).read_bytes().split(b"\n")
    lines[line - 1] = lines[line - 1][:40]
    file.write_bytes(b"\n".join(lines))
    judged.clear()
    assert f"{file} is damaged at line {line}" in kprobe("run", "--resume").stderr
    assert [Path(name).parent.name for name in judged] == again
    assert load_run(Path("reports")).unfinished is None


def test_a_run_that_is_stopped_is_unfinished_until_it_is_resumed(judged, monkeypatch):
    def stopped(self, tasks):
        yield tasks[0], self.judge_one(tasks[0])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(JudgePool, "judge", stopped)
        assert "unfinished: 1 of 2" in kprobe("run").stderr
    assert "unfinished: 1 of 2" in Path("reports/index.html").read_text()
    assert resumed(judged) == ["b"]


def test_a_page_of_the_user_is_refused_before_anything_is_written(judged):
    kprobe("run")
    put({"site/index.html": "<title>kprobe: my notes</title>", "reply.md": "```python\nclass ModelNew(\n```\n"})
    for command in (["run", "reply.md", "--reference", "references/b.py"], ["run"], ["report"]):
        done = kprobe(*command, "--out", "site")
        assert done.exit_code == 2 and "did not write site/index.html" in done.stderr
    assert [file.read_text() for file in Path("site").iterdir()] == ["<title>kprobe: my notes</title>"]
    assert len(judged) == 2


def test_a_report_of_the_first_release_is_replaced():
    kprobe("run")
    page = Path("reports/index.html")
    page.write_text(page.read_text().replace('<meta name="generator" content="kprobe">\n', ""))
    assert kprobe("run").exit_code == 1 and "generator" in page.read_text()


def test_only_kprobes_traces_may_be_replaced():
    put({f"ours/{TRACE}": '[{"name": "kprobe:ModelNew"}]', f"theirs/{TRACE}": "[]"})
    put({f"{folder}/{NSYS_REPORT}": "" for folder in ("ours", "alone")})
    require_own(Path("ours"), TRACE, NSYS_REPORT)
    for folder in ("theirs", "alone"):
        with pytest.raises(KprobeError, match=f"did not write {folder}/"):
            require_own(Path(folder), TRACE, NSYS_REPORT)


def test_profile_refuses_a_trace_of_the_user():
    put({f"reports/{TRACE}": "[]"})
    assert "did not write reports/trace.json" in kprobe("profile", "candidates/b/kernel.py").stderr


def test_kernelbench_scores_of_the_user_stay(judged):
    put({f"run/{SAMPLE}": "class ModelNew(\n", "reports/pass_at_k_results.json": "mine"})
    arguments = ("run", "run", "--reference", "references/b.py")
    assert kprobe(*arguments).exit_code == kprobe(*arguments).exit_code == 1
    assert Path("reports/pass_at_k_results.json").read_text() == "mine"
    put({"reports/kernelbench/run-level1/eval_results.json": "{}"})
    done = kprobe(*arguments)
    assert done.exit_code == 2 and "did not write reports/kernelbench/run-level1/eval_results.json" in done.stderr
    assert len(judged) == 2


@pytest.mark.parametrize(
    "out", ["-x", "~", "it's $HOME", "a\tb\n%s\\", "caf\udce9", "##[x]", "/".join(["long" * 50] * 6)], ids=len
)
def test_a_printed_replay_command_reaches_its_case(out):
    task = Task("caf\udce9.py", "reference.py")
    command = CaseStore(Path(out)).keep(task, CASE, Options(own_weights=True))
    result = racing(failure=Failure(CASE, "", command))
    printed = render_result(result, strict=False, color=False).partition("replay: ")[2].partition("\n")[0]
    word = subprocess.check_output(["sh", "-c", f'kprobe() {{ printf %s "$2"; }}; {printed}'])
    case = main.get_command(None, "replay").make_context("replay", [os.fsdecode(word)]).params["case"]
    stored = load_case(case)
    assert (os.path.normpath(case.parent / stored.candidate), stored.own_weights) == (task.candidate, True)


def test_the_next_step_of_init_reaches_its_folder():
    assert "  cd ./-x\n" in kprobe("init", "--", "-x").stdout
