"""The pages for each kind of user, run as a reader would, in the project that `kprobe init` makes.

A block with a `title` is a file. `python` and `sh` blocks are run; `console` blocks need a network or a GPU.
"""

import json
import re
import runpy
import subprocess
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(r'^```(\w+)(?: title="(.+)")?\n((?s:.*?))^```$', re.MULTILINE)


def follow(page):
    """Returns what its commands printed."""
    script, printed = "", ""
    for language, title, text in BLOCK.findall((DOCS / page).read_text()):
        if title:
            Path(title).write_text(text)
        elif language == "python":
            script += text
        elif language == "sh":
            done = subprocess.run(["bash", "-ec", text], capture_output=True, text=True, check=False)
            assert done.returncode == 0, done.stdout + done.stderr
            printed += done.stdout
    Path("page.py").write_text(script)
    runpy.run_path("page.py")
    return printed


def test_setup(starter):
    assert "my-kernels/candidates/masked_mean.py" in follow("setup.md")


def test_python(starter, capsys):
    follow("python.md")
    assert "Smallest failing case" in capsys.readouterr().out


def test_kernelbench(starter, capsys):
    files = {"KernelBench/level1/7_Mean.py": starter.reference}
    files["runs/my_run/level_1_problem_7_sample_0_kernel.py"] = starter.candidate
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(text)
    assert "pass@1 1.000" in follow("kernelbench.md")
    assert capsys.readouterr().out == "pass\n"


def test_pytest(starter):
    assert "2 passed in" in follow("pytest.md")


def test_triton(starter):
    pytest.importorskip("triton")
    follow("triton.md")
    assert "assert result.verdict" in Path("check_square.py").read_text()


def test_model_output(starter):
    reply = f"Here it is.\n\n```python\n{starter.candidate}```\n"
    Path("reply.md").write_text(reply)
    Path("transcript.txt").write_text(f"user\nWrite a kernel.\nassistant\n{reply}")
    Path("problem.py").write_text(starter.reference)
    Path("samples.jsonl").write_text(json.dumps({"id": "first", "completion": reply}) + "\n")
    assert "1 pass" in follow("model-output.md")
    assert Path("extracted/first/candidate.py").read_text() == starter.candidate


def test_tutorial(starter, monkeypatch):
    Path("empty").mkdir()
    monkeypatch.chdir("empty")
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
    printed = follow("tutorial.md")
    assert BLOCK.findall((DOCS / "tutorial.md").read_text())[4][2] in printed and "kprobe exits with 1" in printed
    assert "From pass to wrong" in printed and "the gate exits with 1" in printed and "Gate passed" in printed
    faster = Path("candidates/masked_softmax.py").read_text()
    assert faster.count("__shfl_xor_sync") == 2 and "LANES = 32" in faster
