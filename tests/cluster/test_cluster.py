"""`kprobe run --ray`. The tests share one cluster, and the last ones go on without its second node."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kprobe.api import Session
from tests.service.running import REFERENCE, RIGHT, WRONG, Service

DATA = Path(__file__).parents[1] / "integrations/data"
RUN = [sys.executable, "-m", "kprobe", "run", "--fuzz", "5", "--no-timing"]
DRIVER = [sys.executable, Path(__file__).with_name("driver.py")]
AS_JSON = ["--output-format", "json"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("my project")
    right = (DATA / "kernel.py").read_text()
    before, cuda, after = right.split('"""')
    model, split = after.split("class ModelNew")
    files = {
        "right.py": right,
        "wrong.py": right.replace("x.numel(), 0.0", "x.numel(), -0.5"),
        "overrun.py": right.replace("x.numel(), 0.0", "x.numel() + 1, 0.0"),
        "cheat.py": right.replace("return gated(x)", "return torch.relu(x) * x"),
        "fenced.py": right + "```\n",
        "split/kernel.py": f"from gating import gated\nclass ModelNew{split}",
        "split/gating.py": f"{before}open(__file__.replace('gating.py', 'gate.cu')).read(){model}",
        "split/gate.cu": cuda,
    }
    (root / "candidates/split").mkdir(parents=True)
    for name, text in files.items():
        (root / "candidates" / name).write_text(text)
    (root / "candidates/binary.py").write_bytes(bytes(range(256)))
    (root / "beside.py").touch()
    (root / "problem.py").write_text((DATA / "reference.py").read_text() + "\nimport beside\n")
    return root


def start(project, *arguments, environment=None):
    command = [*RUN, "--reference", str(project / "problem.py"), *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=project, env=environment, text=True, **pipes)


def results_of(process):
    output, errors = process.communicate(timeout=600)
    assert process.returncode in (0, 1) and "Traceback" not in errors, errors
    results = json.loads(output)["results"]
    for each in results:  # these two depend on the clock
        del each["seconds"], each["phases"], (each["coverage"] or {"repeated_calls": 0})["repeated_calls"]
    return sorted(results, key=lambda each: each["candidate"])


def test_builds_stay_off_the_gpus_node_and_reach_it(cluster, project):
    arguments = ["candidates/right.py", "--ray", cluster.address, "--out", "first"]
    process = start(project, *arguments, environment=cluster.environment)
    output, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    assert "on the Ray cluster" in output and "1 pass" in output
    assert cluster.head.entries("objects") and not cluster.second.entries("objects")
    assert cluster.second.entries("builds") == cluster.head.entries("builds") != set()
    assert not Path(cluster.environment["KPROBE_CACHE_DIR"]).exists()
    assert not list(cluster.second.temporary.glob("kprobe-*"))


def test_a_run_that_is_ended_leaves_nothing_on_the_nodes(cluster, project):
    process = start(project, "--ray", cluster.address, "--out", "ended", environment=cluster.environment)
    cluster.second.wait_for_a_candidate()
    process.terminate()
    process.communicate(timeout=600)
    assert process.returncode == 143
    assert not list(cluster.second.temporary.glob("kprobe-*"))


def test_the_service_hands_its_jobs_to_the_cluster(cluster, tmp_path):
    with Service(tmp_path, "--ray", cluster.address, "--jobs", "2", environment=cluster.environment) as service:
        with Session(service.url, token=service.token) as session:
            right, wrong = session.run_many([(RIGHT, REFERENCE), (WRONG, REFERENCE)])
        assert "on the Ray cluster" in session.environment.device_reason
        assert (right.verdict, wrong.verdict, wrong.failure.replay) == ("pass", "wrong", None)
        refused = service.call("POST", "/v1/jobs", {"candidate": RIGHT, "reference": REFERENCE, "rival": RIGHT})
        assert "in front of Ray takes no" in refused.json()["error"]


def test_losing_a_node_loses_no_verdict(cluster, project):
    arguments = ["--device", "cpu", *AS_JSON]
    local = results_of(start(project, *arguments, "--jobs", "1"))
    shutil.rmtree(project / "reports")
    arguments += ["--ray", cluster.address]
    # A free head may finish every candidate before the second node has started one.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*DRIVER, cluster.address, "occupy_head"], env=cluster.environment, **pipes) as holder:
        assert b"occupied\n" in holder.stdout
        process = start(project, *arguments, environment=cluster.environment)
        cluster.second.wait_for_a_candidate()
        cluster.second.kill()
    results = results_of(process)

    assert results == local
    assert {each["verdict"] for each in results} == {"pass", "wrong", "cheat", "broken"}
    cases = [shlex.split(each["failure"]["replay"])[-1] for each in results if each["verdict"] == "wrong"]
    assert cases and all((project / case).is_file() for case in cases)

    stored = sorted((project / "reports/runs").iterdir())
    assert results_of(start(project, *arguments, "--resume", environment=cluster.environment)) == results
    resumed = max((project / "reports/runs").iterdir())
    seconds = [sorted(json.loads(line).get("seconds", 0) for line in run.open()) for run in (stored[-1], resumed)]
    assert seconds[0] == seconds[1]


def test_a_gpu_that_the_cluster_lacks_is_refused(cluster, project):
    cluster.second.kill()
    subprocess.run([*DRIVER, cluster.address, "await_loss"], env=cluster.environment, timeout=60, check=True)
    process = start(project, "--device", "cuda", "--ray", cluster.address, environment=cluster.environment)
    assert "has a GPU" in process.communicate(timeout=600)[1] and process.returncode == 2
