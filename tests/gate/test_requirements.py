from pathlib import Path

import pytest
import yaml

from kprobe.gate import requirements
from tests.conftest import ROOT


@pytest.fixture
def installed(checkout, monkeypatch):
    def install(files):
        calls = []
        checkout.write(files | {"sub/candidates/a.py": ""})
        monkeypatch.chdir("sub")
        monkeypatch.setattr(requirements, "_pip", lambda *words: "needs-cuda" not in words and not calls.append(words))
        requirements.main()
        assert calls[0][0].startswith("triton>=")
        return [Path(word).name for words in calls[1:] for word in words]

    return install


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"pyproject.toml": "[tool.kprobe]"}, []),
        ({"pyproject.toml": "[project]\ndependencies = ['scipy>=1', '--pre']"}, ["scipy>=1"]),
        ({"pyproject.toml": "[tool.setuptools.dynamic]\ndependencies.file = 'a.txt'"}, ["--requirement", "a.txt"]),
        ({"pyproject.toml": "[tool.poetry.dependencies]\npython = '^3'\nscipy = '^1'\nours.path = '..'"}, ["scipy"]),
        ({"setup.cfg": "[options]\ninstall_requires =\n  scipy  # why\n  sympy"}, ["scipy", "sympy"]),
        ({"setup.py": "NEEDS = ['scipy']\nsetup(install_requires=NEEDS)\nraise SystemExit"}, ["scipy"]),
        ({"requirements.txt": "scipy", "pyproject.toml": "["}, ["--requirement", "requirements.txt"]),
    ],
)
def test_triton_and_the_project_s_dependencies_are_installed(installed, files, words):
    assert installed(files) == words


def test_one_that_fails_is_named_and_stops_no_other(installed, capsys):
    assert installed({"pyproject.toml": "[project]\ndependencies = ['needs-cuda', 'scipy']"}) == ["scipy"]
    assert "cannot install 'needs-cuda'" in capsys.readouterr().out


def test_the_action_and_the_starter_workflow_install_before_they_judge():
    action = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]
    starter = yaml.safe_load((ROOT / "kprobe/cli/starter/workflow.yml.in").read_text())["jobs"]["judge"]
    for job, judging in ((action, "action.py"), (starter, "kprobe run")):
        script = "\n".join(step.get("run", "") for step in job["steps"])
        assert script.index(f"python -m {requirements.__name__}") < script.index(judging)
