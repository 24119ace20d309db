"""`confine` in a fork, for the kinds of user and kernel that this machine can stand in for."""

import os
import subprocess
import sys
import textwrap

import pytest

from kprobe import sandbox
from kprobe.sandbox import bpf, identity, syscalls

pytestmark = pytest.mark.skipif(bool(sandbox.missing()), reason="this machine lacks a means of confinement")

PRELUDE = """
import os, signal, sys, time
from kprobe import sandbox
from kprobe.sandbox import identity, landlock, libc
def forks():
    for count in range(400):
        try:
            if os.fork() == 0:
                os.close(1); os.close(2); time.sleep(30); os._exit(0)
        except BlockingIOError:
            return count
    return 400
def end(value):
    print(value, flush=True)
    os.killpg(0, signal.SIGKILL)
"""
AS_PLAIN_USER = "os.getuid() or (os.setgid(54321), os.setuid(54321))\n"


def output_of(code):
    argv = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    result = subprocess.run(argv, capture_output=True, text=True, start_new_session=True, timeout=60)
    assert not result.stderr
    return result.stdout.strip()


def test_processes_are_bounded():
    assert 0 < int(output_of("sandbox.confine(sandbox.Policy(processes=10)); end(forks())")) < 200


@pytest.mark.parametrize("namespaces", ["", "identity._is_counted_apart = lambda: False\n"])
def test_processes_are_bounded_for_a_plain_user(namespaces):
    code = AS_PLAIN_USER + namespaces + "sandbox.confine(sandbox.Policy(processes=10)); end(forks())"
    assert 9 <= int(output_of(code)) < 200


def test_the_death_signal_survives_and_stays():
    code = """
        import ctypes
        libc.prctl(1, signal.SIGKILL)
        sandbox.confine(sandbox.Policy())
        ctypes.pythonapi.prctl(1, 0, 0, 0, 0)
        found = ctypes.create_string_buffer(4)
        libc.prctl(2, found)
        end(found.raw[0])
    """
    assert output_of(code) == "9"


def test_signals_stay_inside_on_an_older_kernel():
    with subprocess.Popen(["sleep", "60"]) as neighbour:
        code = f"""
            landlock.version = lambda: 3
            identity.can_change_user = lambda: False
            sandbox.confine(sandbox.Policy())
            try:
                os.kill({neighbour.pid}, 9)
            except PermissionError:
                end("refused")
        """
        assert output_of(code) == "refused"
        neighbour.kill()


def test_each_missing_means_gets_a_sentence(monkeypatch):
    monkeypatch.setattr(bpf, "is_available", lambda: False)
    monkeypatch.setattr(identity, "can_bound_processes", lambda: False)
    assert [sentence.split()[0] for sentence in sandbox.missing()] == ["seccomp", "kprobe"]
    assert sandbox.protection().obstacle == "seccomp is not available"


def test_a_readable_file_cannot_be_emptied_on_an_older_kernel(tmp_path):
    (tmp_path / "file").write_text("42")
    code = f"""
        landlock.version = lambda: 2
        sandbox.confine(sandbox.Policy(("{tmp_path}",)))
        for flags in (os.O_RDONLY, os.O_ACCMODE):
            try:
                os.open("{tmp_path}/file", flags | os.O_TRUNC)
            except PermissionError:
                pass
        end(open("{tmp_path}/file").read())
    """
    assert output_of(code) == "42"


@pytest.mark.parametrize(
    ("machine", "header"), [("x86_64", "x86_64-linux-gnu/asm/unistd_64.h"), ("aarch64", "asm-generic/unistd.h")]
)
def test_call_numbers_match_the_kernel_headers(machine, header):
    if not os.path.exists(f"/usr/include/{header}"):  # noqa: PTH110
        pytest.skip("no kernel headers")
    macros = subprocess.check_output(["cpp", "-dM", f"/usr/include/{header}"], text=True)
    numbers = dict(
        line.replace("__NR3264_", "__NR_").split()[1:3] for line in macros.splitlines() if line[-1].isdigit()
    )
    known = {name: int(numbers[f"__NR_{name}"]) for name in syscalls._NUMBERS if f"__NR_{name}" in numbers}
    assert len(known) > 50
    assert {name: syscalls.number(name, machine) for name in known} == known
