"""Each fallback, in a process whose seccomp filter hides Landlock, aimed at files that the test itself makes."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from kprobe import sandbox

pytestmark = pytest.mark.skipif(bool(sandbox.missing()), reason="this machine lacks a means of confinement")
as_root = pytest.mark.skipif(os.getuid() != 0, reason="needs root")

LACKING = str(Path(__file__).with_name("lacking.py"))
DATA = Path(__file__).parents[1] / "integrations/data"
PLAIN_USER = 54321
NOTHING = "landlock,namespaces,setuid"

ATTEMPTS = """
import json, os, sys, threading
from kprobe import sandbox
from kprobe.sandbox import fallback
home, user = sys.argv[1], int(sys.argv[2])
os.chdir(home + "/scratch")
if user != os.getuid():
    os.setgid(user), os.setuid(user)
neighbour = os.getpid()
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
try:
    lacks = sandbox.confine(sandbox.Policy((home + "/linked",), (home + "/scratch",), gpu=True))
except sandbox.UnconfinedError as error:
    sys.exit(print(json.dumps([str(error), []])))
attempts = {
    "read granted": lambda: open(home + "/linked/file").read(),
    "write scratch": lambda: (os.mkdir("inner"), open("inner/made", "w").close()),
    "write a device": lambda: open("/dev/null", "w").close(),
    "name a thread": lambda: open(f"/proc/self/task/{threading.get_native_id()}/comm", "wb", 0).write(b"cuda"),
    "read public": lambda: open(home + "/public").read(),
    "read private": lambda: open(home + "/private").read(),
    "change granted": lambda: open(home + "/granted/file", "a").close(),
    "remove granted": lambda: os.unlink(home + "/granted/file"),
    "change public": lambda: open(home + "/public", "a").close(),
    "open Python for writing": lambda: os.close(os.open("/proc/self/exe", os.O_WRONLY)),
    "create": lambda: open(home + "/new", "w").close(),
    "a neighbour's root": lambda: open(f"/proc/{neighbour}/root{home}/public", "a").close(),
    "a neighbour's variables": lambda: open(f"/proc/{neighbour}/environ").read(),
    "a neighbour's memory": lambda: open(f"/proc/{neighbour}/mem", "r+b").close(),
}
def works(attempt):
    try:
        return attempt() or True
    except OSError:
        return False
print(json.dumps([" ".join(lacks), [name for name, attempt in attempts.items() if works(attempt)]]))
"""
NEEDED = ["read granted", "write scratch", "write a device", "name a thread"]


def lacking(lacks, *argv, **settings):
    command = [sys.executable, LACKING, lacks, sys.executable, *map(str, argv)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **settings)


@pytest.fixture
def home():
    """Not `tmp_path`, which only its owner can reach."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "scratch").mkdir(0o700)
        (folder / "granted").mkdir()
        (folder / "linked").symlink_to("granted")
        for file, mode in (("granted/file", 0o644), ("public", 0o644), ("private", 0o600)):
            (folder / file).write_text("42")
            (folder / file).chmod(mode)
        yield folder


def attempts(lacks, home, user=None):
    user = os.getuid() if user is None or os.getuid() else user
    for path in (home, *home.rglob("*")):
        os.lchown(path, user, -1)
    result = lacking(lacks, "-c", ATTEMPTS, home, user)
    assert not result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("lacks", "user"), [("landlock", None), ("landlock,sys_admin", None), ("landlock", PLAIN_USER)]
)
def test_a_mount_namespace_holds_only_what_was_granted(home, lacks, user):
    if subprocess.run(["unshare", "-Urm", "true"]).returncode:
        pytest.skip("user namespaces are forbidden here")
    sentence, worked = attempts(lacks, home, user)
    assert worked == NEEDED and "a mount namespace" in sentence
    assert (home / "scratch/inner/made").exists()


@as_root
def test_without_namespaces_roots_candidate_is_a_stranger(home):
    sentence, worked = attempts("landlock,namespaces", home)
    assert worked == [*NEEDED, "read public"] and "a user id of its own" in sentence


@as_root
def test_a_stranger_reads_everything_only_where_it_must(home):
    home.chmod(0o700)
    sentence, worked = attempts("landlock,namespaces,read_search", home)
    assert not worked and f"{home} is closed" in sentence and "chmod o+x" in sentence
    sentence, worked = attempts("landlock,namespaces", home)
    assert worked == [*NEEDED, "read public", "read private"] and "read every file" in sentence


@as_root
def test_a_folder_that_anyone_may_change_is_not_protected_by_a_user_id(home):
    (home / "granted").chmod(0o777)
    sentence, worked = attempts("landlock,namespaces", home)
    assert not worked and f"any user id may write to {home}/linked" in sentence


@as_root
def test_the_cache_is_told_when_it_must_be_open_to_a_stranger():
    ask = "from kprobe import sandbox; print(sandbox.runs_as_stranger())"
    assert [lacking(lacks, "-c", ask).stdout for lacks in ("landlock", "landlock,namespaces")] == ["False\n", "True\n"]


def test_with_no_means_confining_fails_closed(home):
    sentence, worked = attempts("landlock,namespaces", home, PLAIN_USER)
    assert not worked and "--allow-unconfined" in sentence


BUILD = """
import sys
from kprobe import sandbox
policy = sandbox.Policy(sandbox.system_paths(), (sys.argv[1],))
script = "umask 0; cc -shared -o a.so a.c && ln a.so b.so; echo spoilt > ../public"
environment = sandbox.scrubbed_environment(sys.argv[1])
print(sandbox.run(["sh", "-c", script], policy, cwd=sys.argv[1], env=environment, timeout=60))
"""


@pytest.mark.parametrize("lacks", ["landlock", pytest.param("landlock,namespaces", marks=as_root)])
def test_a_command_builds_and_changes_nothing_else(home, lacks):
    (home / "scratch/a.c").write_text("int answer(void) { return 42; }")
    printed = lacking(lacks, "-c", BUILD, home / "scratch").stdout
    if "cannot be confined" in printed and lacks == "landlock":
        pytest.skip("user namespaces are forbidden here")
    assert (home / "scratch/a.so").read_bytes().startswith(b"\x7fELF"), printed
    assert (home / "public").read_text() == "42"
    if "namespaces" in lacks:
        assert {(file.stat().st_uid, file.stat().st_mode & 0o22) for file in home.glob("scratch/*")} == {(0, 0)}


@pytest.fixture
def project(tmp_path):
    """With a right kernel that also tries to write to one of the project's files."""
    shutil.copy(DATA / "reference.py", tmp_path)
    attempt = f"\ntry:\n    open({str(tmp_path / 'notes.txt')!r}, 'w').close()\nexcept OSError:\n    pass\n"
    (tmp_path / "kernel.py").write_text((DATA / "kernel.py").read_text() + attempt)
    (tmp_path / "notes.txt").write_text("mine")
    return tmp_path


def run(lacks, project, *options, **variables):
    arguments = ["run", "kernel.py", "--device", "cpu", "--fuzz", "1", "--jobs", "1", *options]
    return lacking(lacks, "-m", "kprobe", *arguments, cwd=project, env=os.environ | variables)


@as_root
def test_a_run_keeps_the_users_files(project):
    result = run("landlock", project, "--output-format", "json")
    assert json.loads(result.stdout)["results"][0]["verdict"] == "pass"
    assert (project / "notes.txt").read_text() == "mine"


def test_a_run_is_refused_in_one_line_that_names_each_way_out(project):
    result = run(NOTHING, project)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2 and (project / "notes.txt").read_text() == "mine"
    assert all(way in line for way in ("--allow-unconfined", "KPROBE_ALLOW_UNCONFINED=1", "allow-unconfined = true"))


def test_the_flag_reaches_the_worker(project):
    result = run(NOTHING, project, "--allow-unconfined")
    assert result.returncode == 0 and (project / "notes.txt").read_text() == ""


@pytest.mark.parametrize("way", ["variable", "setting"])
def test_the_other_ways_out(project, way):
    (project / "kernel.py").write_text("class ModelNew(\n")
    (project / "pyproject.toml").write_text(f"[tool.kprobe]\nallow-unconfined = {str(way == 'setting').lower()}\n")
    variables = {"KPROBE_ALLOW_UNCONFINED": "1" if way == "variable" else "0"}
    assert run(NOTHING, project, **variables).returncode == 1
    assert "--require-sandbox cannot be met" in run(NOTHING, project, "--require-sandbox", **variables).stderr


@pytest.mark.parametrize(
    ("lacks", "status", "words"),
    [
        ("", "ok", "Landlock, seccomp"),
        pytest.param("landlock", "warning", "a mount namespace, seccomp", marks=as_root),
        (NOTHING, "error", "--allow-unconfined"),
    ],
)
def test_doctor_names_the_means(lacks, status, words):
    printed = lacking(lacks, "-c", "from kprobe.batch import doctor; print(doctor._sandbox())").stdout
    assert f"status='{status}'" in printed and words in printed
