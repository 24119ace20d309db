import json
import subprocess
import sys
from pathlib import Path

import pytest

# No GPU is needed to show that a result's times reach pytest-benchmark.
WITH_KNOWN_TIMES = """
import os
from kprobe import api
from kprobe.model.timing import Conditions, Estimate, Side, Timing

def test_speed(kprobe_benchmark, monkeypatch):
    rounds = tuple(time * float(os.environ["SCALE"]) for time in (100, 110, 120))
    two = Estimate(2.0, 1.9, 2.1)
    timing = Timing({"candidate": Side(rounds, two, two)}, {"eager": two}, Conditions(True, False))
    result = api.Result(candidate="a", verdict="pass", device="cuda", timing=timing)
    monkeypatch.setattr(api, "run", lambda *arguments, **options: result)
    kprobe_benchmark("a kernel")
"""


def test_a_verdict_decides_the_test(kprobe_check, sources, quick):
    assert kprobe_check(sources.right, sources.reference, **quick).verdict == "pass"
    with pytest.raises(pytest.fail.Exception, match=r"(?s)^wrong.*error\[KP401\].*fmaxf"):
        kprobe_check(sources.overrun, sources.reference, **quick)


@pytest.mark.filterwarnings("ignore:Benchmark fixture was not used")
def test_the_emulators_time_is_never_a_benchmark(kprobe_benchmark, benchmark, sources, quick):
    benchmark.disabled = False  # as it is not under xdist
    with pytest.raises(pytest.skip.Exception, match="needs a GPU"):
        kprobe_benchmark(sources.right, sources.reference, **quick)
    assert benchmark.stats is None


def test_times_are_stored_and_compared(project, monkeypatch):
    def run(scale, *options):
        monkeypatch.setenv("SCALE", scale)
        monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # under it, pytest-benchmark stores nothing
        command = [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest", *options]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    Path("test_speed.py").write_text(WITH_KNOWN_TIMES)
    assert run("1", "--benchmark-autosave", "--benchmark-json", "times.json").returncode == 0
    (stored,) = json.loads(Path("times.json").read_text())["benchmarks"]
    assert stored["stats"]["data"] == pytest.approx([100e-6, 110e-6, 120e-6])
    assert stored["extra_info"] == {"verdict": "pass", "speedup_over_eager": 2.0}
    slower = run("1.2", "--benchmark-compare", "--benchmark-compare-fail", "median:10%")
    assert slower.returncode != 0 and "Performance has regressed" in slower.stdout + slower.stderr


@pytest.mark.gpu
def test_a_gpus_rounds_reach_the_benchmark(kprobe_benchmark, benchmark, sources):
    benchmark.disabled = False
    result = kprobe_benchmark(sources.right, sources.reference, fuzz=5)
    assert benchmark.stats.stats.data == pytest.approx([time / 1e6 for time in result.timing.sides["candidate"].rounds])
