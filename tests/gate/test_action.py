"""Runs the action's own steps as a runner would, but for those that need GitHub's services."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
import yaml

from tests.conftest import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
WORKFLOWS = {path.name: yaml.safe_load(path.read_text()) for path in (ROOT / ".github" / "workflows").iterdir()}
UNPARSABLE = "class ModelNew(:\n"


def run_action(workspace, temp, event=None, event_name="pull_request", **inputs):
    temp.mkdir()
    files = {name: temp / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "GITHUB_EVENT_PATH")}
    for file in files.values():
        file.write_text(json.dumps(event) if file.name == "GITHUB_EVENT_PATH" else "")
    runner = {"GITHUB_ACTION_PATH": ROOT, "GITHUB_WORKSPACE": workspace, "RUNNER_TEMP": temp, **files}
    runner |= {"GITHUB_EVENT_NAME": event_name, "GITHUB_REPOSITORY": "own/kernels"}
    environment = os.environ | {name: str(value) for name, value in runner.items()}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    context = {f"inputs.{name}": inputs.get(name, spec["default"]) for name, spec in ACTION["inputs"].items()}

    def expand(text):
        return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: context.get(match[1], ""), text)

    log, outputs = "", {}
    for step in (step for step in ACTION["runs"]["steps"] if "run" in step and "if" not in step):
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=workspace / expand(step.get("working-directory", ".")),
            env=environment | {name: expand(value) for name, value in step["env"].items()},
            capture_output=True,
            text=True,
        )
        log += done.stdout + done.stderr
        outputs = dict(line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().splitlines())
        context |= {f"steps.{step.get('id')}.outputs.{name}": value for name, value in outputs.items()}
        if done.returncode:
            break
    return SimpleNamespace(
        status=done.returncode, log=log, outputs=outputs, summary=files["GITHUB_STEP_SUMMARY"].read_text()
    )


def test_lint_annotates_from_the_repository_s_root_and_expands_nothing(checkout, tmp_path):
    name = "a $(touch expanded) b.py"
    checkout.write({f"sub/{name}": UNPARSABLE})
    job = run_action(
        checkout.root, tmp_path / "temp", command="lint", paths=f"{name}\n\n", **{"working-directory": "sub"}
    )
    assert job.status == 1
    assert f"file=sub/{name},line=1" in job.log
    assert "| error | 1 |" in job.summary
    assert json.loads(Path(job.outputs["report"], "kprobe.sarif").read_text())["runs"][0]["results"]
    assert not list(checkout.root.rglob("expanded"))


def test_the_gate_fetches_the_base_into_a_shallow_checkout(checkout, tmp_path):
    files = {"candidates/known.py": UNPARSABLE, "candidates/reference.py": ""}
    base = checkout.commit(files)
    head = checkout.commit({"candidates/new.py": "class ModelNew:\n  )"})
    checkout.git("clone", "-q", "--depth=1", checkout.root.as_uri(), str(tmp_path / "clone"))
    event = {"pull_request": {"base": {"sha": base}, "head": {"sha": head}}}
    job = run_action(tmp_path / "clone", tmp_path / "temp", event, command="gate", args="--device 'cpu'")
    assert job.status == 1, job.log
    assert "Gate failed: 1 new failure, 1 known failure" in job.summary
    assert set(re.findall(r"(?m)^::(\w+) .*file=candidates/(\w+)", job.log)) == {("error", "new"), ("warning", "known")}
    report = Path(job.outputs["report"])
    assert ElementTree.parse(report / "junit.xml").getroot().get("failures") == "1"
    assert (report / "index.html").exists()


def test_a_gate_that_judged_nothing_fails_with_its_report_and_can_be_told_what_to_allow(checkout, tmp_path):
    before = checkout.commit({"candidates/a.py": UNPARSABLE, "candidates/reference.py": ""})
    checkout.commit({"candidates/a.py": UNPARSABLE + "# An edit.\n"})
    event = {"before": before, "repository": {"default_branch": "main"}}
    inputs = {"command": "gate", "args": "--device cpu", "allow-unjudged": "true"}
    job = run_action(checkout.root, tmp_path / "temp", event, "push", **inputs)
    assert (job.status, "report" in job.outputs) == (2, True), job.log
    assert "::error title=kprobe::The gate judged nothing" in job.log
    assert "**not judged, allowed**" in job.summary


def test_a_fork_is_refused_before_anything_is_installed(checkout, tmp_path):
    head = {"sha": checkout.commit(), "repo": {"full_name": "stranger/kernels"}}
    job = run_action(checkout.root, tmp_path / "temp", {"pull_request": {"head": head}}, "pull_request_target")
    assert (job.status, job.outputs) == (2, {"exit-code": "2"})
    assert "secrets" in job.log
    first, *later = ACTION["runs"]["steps"]
    assert first["id"] == "event" and "github.token" not in str(later)


@pytest.mark.parametrize(
    ("inputs", "status", "said"),
    [
        ({"command": "true; true"}, 1, "must be lint, run or gate"),
        ({"args": "'"}, 1, "cannot be split"),
        ({}, 2, "does not exist"),
    ],
)
def test_a_step_that_cannot_work_fails_and_says_why(checkout, tmp_path, inputs, status, said):
    job = run_action(checkout.root, tmp_path / "temp", **inputs)
    assert (job.status, "report" in job.outputs) == (status, False)
    assert said in job.log


def test_no_script_has_an_expression_pasted_into_it():
    jobs = [ACTION["runs"], *(job for workflow in WORKFLOWS.values() for job in workflow["jobs"].values())]
    assert not [step for job in jobs for step in job["steps"] if "${{" in step.get("run", "")]


def test_no_event_from_a_fork_starts_a_self_hosted_job():
    # YAML reads the key `on` as true.
    triggers = [
        set(workflow[True])
        for workflow in WORKFLOWS.values()
        if any("self-hosted" in job["runs-on"] for job in workflow["jobs"].values())
    ]
    assert triggers == [{"push", "workflow_dispatch"}]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_accepts_the_workflows_and_the_action_s_steps(tmp_path):
    # It checks only workflows, so the action's steps are put into one.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    steps = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    (tmp_path / "steps.yml").write_text(
        yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": steps}})
    )
    for files in ([], [tmp_path / "steps.yml", ROOT / "kprobe/cli/starter/workflow.yml.in"]):
        done = subprocess.run(["actionlint", *files], cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
