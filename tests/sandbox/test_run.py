import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import kprobe
from kprobe import sandbox

DAEMON = "setsid sh -c 'echo $$ > new; mv new pid; exec sleep 60' & while [ ! -e pid ]; do sleep 0.01; done"


def is_running(scratch):
    return Path("/proc", (scratch / "pid").read_text().strip()).exists()


def eventually(condition):
    return any(condition() or time.sleep(0.02) for _ in range(1500))


def test_status_and_merged_output(confined):
    result = confined(["sh", "-c", "echo out; echo err >&2; cat; exit 3"])
    assert (result.returncode, result.stdout) == (3, "out\nerr\n")
    assert confined(["sh", "-c", "kill -SEGV $$"]).returncode == -signal.SIGSEGV


def test_a_missing_program_is_named(confined):
    result = confined(["no-such-compiler"])
    assert result.returncode == 127
    assert "no-such-compiler" in result.stdout


def test_a_flood_keeps_its_start_and_end(confined):
    output = confined(["sh", "-c", "echo first; yes | head -c 20000000; echo last"]).stdout
    assert output.startswith("first\n") and output.endswith("last\n") and len(output) < 1_100_000


def test_a_daemon_ends_with_the_command(confined, scratch):
    assert confined(["sh", "-c", DAEMON]).returncode == 0
    assert not is_running(scratch)


def test_a_timeout_ends_everything(confined, scratch):
    with pytest.raises(subprocess.TimeoutExpired) as raised:
        confined(["sh", "-c", f"{DAEMON}; echo started; sleep 60"], timeout=2)
    assert raised.value.output == "started\n"
    assert not is_running(scratch)


def test_the_callers_death_ends_everything(confined, scratch):
    code = (
        "from kprobe.sandbox import *\n"
        f"run(['sh', '-c', {DAEMON + '; sleep 60'!r}], Policy(system_paths(), ('{scratch}',)), "
        f"cwd='{scratch}', env=scrubbed_environment('{scratch}'), timeout=60)"
    )
    with subprocess.Popen([sys.executable, "-c", code], start_new_session=True) as caller:
        assert eventually((scratch / "pid").exists)
        os.killpg(caller.pid, signal.SIGKILL)
    assert eventually(lambda: not is_running(scratch))


def test_threads_get_their_own_output(confined):
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda number: confined(["echo", str(number)]).stdout, range(8)))
    assert outputs == [f"{number}\n" for number in range(8)]


def test_ninja_builds_a_library(confined, scratch):
    (scratch / "a.cpp").write_text("int answer() { return 42; }")
    (scratch / "build.ninja").write_text("rule cxx\n  command = c++ -shared -fPIC $in -o $out\nbuild a.so: cxx a.cpp\n")
    assert confined(["ninja"]).returncode == 0
    assert (scratch / "a.so").read_bytes().startswith(b"\x7fELF")


def test_the_environment_is_an_allow_list(monkeypatch):
    for name in ("GITHUB_TOKEN", "DATABASE_URL", "CUDA_LICENCE_KEY", "LD_PRELOAD", "CUDA_VISIBLE_DEVICES", "LC_ALL"):
        monkeypatch.setenv(name, "marked")
    environment = sandbox.scrubbed_environment("/scratch")
    assert {name for name, value in environment.items() if value == "marked"} == {"CUDA_VISIBLE_DEVICES", "LC_ALL"}
    assert environment["HOME"] == "/scratch" and environment["TRITON_CACHE_DIR"].startswith("/scratch/")


def test_system_paths_leave_out_the_users_own_folders(monkeypatch, tmp_path):
    home, project = tmp_path / "home", tmp_path / "project"
    for folder in (home / "bin", project):
        folder.mkdir(parents=True)
    (home / "bin/nvcc").touch(0o755)
    monkeypatch.chdir(project)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", str(home / "bin"))
    monkeypatch.setenv("PYTHONPATH", f"{project}:{tmp_path}")
    paths = sandbox.system_paths()

    def is_readable(path):
        return any(Path(path).resolve().is_relative_to(granted) for granted in paths)

    assert all(map(is_readable, (home / "bin/nvcc", kprobe.__file__, os.__file__, pytest.__file__)))
    assert not any(map(is_readable, (home / ".netrc", project / "reports", __file__, "/proc/1", "/etc/shadow")))
