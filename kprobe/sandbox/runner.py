"""Run one command, confined."""

import contextlib
import json
import marshal
import os
import selectors
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from typing import IO, Any

from msgspec.structs import asdict

from kprobe.sandbox import consent
from kprobe.sandbox.confinement import Outcome
from kprobe.sandbox.environment import scrubbed_environment
from kprobe.sandbox.policy import Policy

_SUPERVISOR = os.path.join(os.path.dirname(__file__), "supervisor.py")
_KEPT_BYTES = 512 << 10
_POLL_SECONDS = 0.5
_TRIAL_SECONDS = 60


class _Output:
    """The start, where a compiler puts its first error, and the end, where a program puts its last words."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        if (excess := len(self._kept) - 2 * _KEPT_BYTES) > 0:
            del self._kept[_KEPT_BYTES : _KEPT_BYTES + excess]
            self._dropped += excess

    def text(self) -> str:
        gap = f"\n[{self._dropped:,} bytes left out]\n".encode() if self._dropped else b""
        return (self._kept[:_KEPT_BYTES] + gap + self._kept[_KEPT_BYTES:]).decode(errors="replace")


def run(
    argv: Sequence[str | os.PathLike[str]],
    policy: Policy,
    *,
    cwd: str | os.PathLike[str],
    env: Mapping[str, str],
    timeout: float,
) -> subprocess.CompletedProcess[str]:
    """`stdout` holds both streams. No process outlives the call. A command that cannot start gives status 127."""
    arguments = [os.fspath(argument) for argument in argv]
    found = None if os.sep in arguments[0] else shutil.which(arguments[0], path=env.get("PATH", os.defpath))
    request = {"program": found or arguments[0], "argv": arguments, "cwd": os.fspath(cwd), "env": dict(env)}
    return _supervise(request, policy, timeout)


def rehearse(policy: Policy) -> Outcome:
    """Confine a process that runs nothing, to learn what holds."""
    try:
        printed = _supervise({"program": None, "argv": ["a trial"], "cwd": os.curdir}, policy, _TRIAL_SECONDS).stdout
    except subprocess.TimeoutExpired:
        printed = "it did not end"
    try:
        means, lacks, obstacle = json.loads(printed)
    except ValueError:
        cause = printed.strip().rpartition("\n")[2] or "it died"
        return (
            "",
            [f"Landlock is not available, and a trial of other means failed: {cause}."],
            f"a trial failed ({cause})",
        )
    return means, lacks, obstacle


def _supervise(request: dict[str, Any], policy: Policy, timeout: float) -> subprocess.CompletedProcess[str]:
    request = request | {"policy": asdict(policy), "caller": os.getpid(), "has_consent": consent.is_given()}
    arguments = request["argv"]
    output = _Output()
    # In a session of its own, the supervisor survives whatever kills the caller's group, and cleans up after it.
    with subprocess.Popen(
        [sys.executable, "-I", "-S", _SUPERVISOR],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=scrubbed_environment(os.devnull),  # gVisor lets a neighbour read it
        start_new_session=True,
    ) as supervisor:
        assert supervisor.stdin and supervisor.stdout
        try:
            with contextlib.suppress(BrokenPipeError), supervisor.stdin:
                supervisor.stdin.write(marshal.dumps(request))
            finished = _collect(supervisor, supervisor.stdout, output, time.monotonic() + timeout)
        except BaseException:
            supervisor.terminate()
            raise
        if not finished:
            supervisor.terminate()
            raise subprocess.TimeoutExpired(arguments, timeout, output.text())
    return subprocess.CompletedProcess(arguments, supervisor.returncode, output.text(), "")


def _collect(supervisor: subprocess.Popen[bytes], pipe: IO[bytes], output: _Output, deadline: float) -> bool:
    with selectors.PollSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while (left := deadline - time.monotonic()) > 0:
            if selector.select(min(left, _POLL_SECONDS)):
                if not (chunk := os.read(pipe.fileno(), 1 << 16)):
                    return True
                output.add(chunk)
            # A fork in another of the caller's threads may hold the pipe open.
            elif supervisor.poll() is not None and not selector.select(0):
                return True
    return False
