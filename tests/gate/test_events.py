"""The base that the action takes for each of GitHub's events, in a clone as shallow as actions/checkout makes it."""

import importlib
import io
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.conftest import ROOT

OWN, FORK = {"full_name": "own/kernels"}, {"full_name": "stranger/kernels"}
ZEROS = "0" * 40


@pytest.fixture
def github(checkout, tmp_path, monkeypatch, capsys):
    """`main` is root, fork, middle, tip; `topic` is root, fork, first, second; `merge` joins the two."""
    commits = {name: checkout.commit({name: ""}) for name in ("root", "fork", "middle", "tip")}
    checkout.git("switch", "-qc", "topic", commits["fork"])
    commits |= {name: checkout.commit({name: ""}) for name in ("first", "second")}
    checkout.git("switch", "-q", "--detach", "main")
    checkout.git("merge", "-q", "topic", "-m", "Merge")
    commits["merge"] = checkout.git("rev-parse", "HEAD")
    checkout.git("update-ref", "refs/pull/1/merge", "HEAD")
    commits["stranger"] = checkout.commit({"stranger": ""})
    checkout.git("update-ref", "refs/pull/2/head", "HEAD")
    monkeypatch.syspath_prepend(ROOT / ".github")
    script, clone, asked = importlib.import_module("event"), checkout.beside("clone"), []

    def run(name, at, event=None, base="", passed=None):
        """The base's name, or the refusal."""

        def api(request, timeout):
            asked.append(request.full_url)
            return io.StringIO(json.dumps({"workflow_runs": [{"head_sha": commits[passed]}] if passed else []}))

        text = json.dumps(({} if name == "schedule" else {"repository": {"default_branch": "main"}}) | (event or {}))
        for word, commit in commits.items():
            text = text.replace(f"<{word}>", commit)
        (tmp_path / "event").write_text(text)
        variables = {
            "EVENT_NAME": name,
            "EVENT_PATH": tmp_path / "event",
            "OUTPUT": tmp_path / "output",
            "SHA": commits["tip"],
            "REF_NAME": "main",
            "REPOSITORY": OWN["full_name"],
            "API_URL": "mock:",
            "WORKFLOW_REF": "own/kernels/.github/workflows/gate.yml@refs/heads/main",
        }
        for variable, value in variables.items():
            monkeypatch.setenv(f"GITHUB_{variable}", str(value))
        for variable, value in {"INPUT_COMMAND": "gate", "INPUT_BASE": base, "TOKEN": "none"}.items():
            monkeypatch.setenv(variable, value)
        monkeypatch.setattr("urllib.request.urlopen", api)
        clone.git("remote", "add", "origin", checkout.root.as_uri())
        clone.git("fetch", "-q", "--depth=1", "origin", commits[at])
        clone.git("switch", "-q", "--detach", "FETCH_HEAD")
        monkeypatch.chdir(clone.root)
        try:
            script.main()
        except SystemExit as refusal:
            assert refusal.code == 2
            return capsys.readouterr().out
        found = (tmp_path / "output").read_text().strip().removeprefix("base=")
        files = subprocess.check_output(["git", "ls-tree", found], text=True)
        return next(name for name, commit in commits.items() if commit == found) if files else "nothing"

    yield SimpleNamespace(run=run, asked=asked)
    for name in ("event", "history", "runner"):
        del sys.modules[name]


def request(repository=OWN):
    return {"pull_request": {"base": {"sha": "<middle>"}, "head": {"sha": "<second>", "repo": repository}}}


def push(before, branch="topic", forced=False):
    return {"before": before, "ref": f"refs/heads/{branch}", "forced": forced}


@pytest.mark.parametrize(
    ("name", "at", "event", "base"),
    [
        ("pull_request", "merge", request(FORK), "tip"),
        ("pull_request", "second", request(), "fork"),
        ("pull_request_target", "second", request(), "fork"),
        ("merge_group", "merge", {"merge_group": {"base_sha": "<tip>"}}, "tip"),
        ("push", "tip", push("<fork>", "main"), "fork"),
        ("push", "second", push(ZEROS), "fork"),
        ("push", "second", push("<first>", forced=True), "fork"),
        ("push", "tip", push(ZEROS, "main"), "nothing"),
        ("workflow_dispatch", "second", {}, "fork"),
        ("workflow_dispatch", "tip", {}, "middle"),
        ("workflow_dispatch", "root", {}, "nothing"),
        ("issue_comment", "second", {}, "fork"),
    ],
)
def test_the_base_of_an_event(github, name, at, event, base):
    assert github.run(name, at, event) == base


@pytest.mark.parametrize(("passed", "base", "warns"), [("root", "root", 0), ("tip", "middle", 0), (None, "middle", 1)])
def test_a_schedule_gates_all_that_came_since_it_last_passed(github, capsys, passed, base, warns):
    assert github.run("schedule", "tip", passed=passed) == base
    assert capsys.readouterr().out.count("::warning") == warns
    assert "/actions/workflows/gate.yml/runs?status=success&event=schedule&branch=main" in github.asked[0]


@pytest.mark.parametrize(("at", "given", "base"), [("second", "origin/main", "fork"), ("tip", "main", "root")])
def test_a_given_branch_means_the_merge_base_and_never_the_head_itself(github, at, given, base):
    assert github.run("push", at, push("<root>", "main"), base=given) == base


@pytest.mark.parametrize(
    ("name", "at", "event", "base", "said"),
    [
        ("pull_request_target", "tip", request(), "", "not the pull request"),
        ("pull_request_target", "second", request(FORK), "main", "secrets"),
        ("pull_request_target", "second", request(None), "", "secrets"),
        ("workflow_run", "stranger", {"workflow_run": {"head_repository": FORK}}, "", "secrets"),
        ("issue_comment", "stranger", {}, "", "secrets"),
        ("pull_request", "middle", request(), "", "none of the pull request's commits"),
        ("push", "tip", {}, "--upload-pack=100%\n", "`--upload-pack=100%25` is not in the checkout"),
    ],
)
def test_refusals(github, name, at, event, base, said):
    assert said in github.run(name, at, event, base)
