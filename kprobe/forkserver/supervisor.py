"""Fork on request, and end each child, with all that it started, when its owner lets go."""

import ctypes
import os
import select
import signal
import socket
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from kprobe.wire.spawn import STATUS

Entry = Callable[[list[int]], None]

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_MOST_DESCRIPTORS = 8
_prctl = ctypes.CDLL(None).prctl


class Supervisor:
    def __init__(self, requests: socket.socket, entries: Mapping[str, Entry]) -> None:
        self._requests = requests
        self._entries = entries
        self._lifelines: dict[int, int] = {}
        self._poll = select.poll()

    def run(self) -> None:
        """Returns when the last owner has gone, and every process with it."""
        _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        deaths, notify = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(notify, warn_on_full_buffer=False)
        self._poll.register(deaths, select.POLLIN)
        self._poll.register(self._requests, select.POLLIN)
        while True:
            # One event at a time: handling one can close a descriptor, and the next can take its number.
            descriptor, _ = self._poll.poll()[0]
            if descriptor == deaths:
                os.read(deaths, 4096)
                self._reap()
            elif descriptor != self._requests.fileno():
                self._poll.unregister(descriptor)
                _kill(next(pid for pid, lifeline in self._lifelines.items() if lifeline == descriptor))
            elif not self._spawn():
                _end_everything()
                return

    def _spawn(self) -> bool:
        role, descriptors, _, _ = socket.recv_fds(self._requests, 64, _MOST_DESCRIPTORS)
        if not role:
            return False
        lifeline, *inherited = descriptors
        try:
            pid = os.fork()
        except OSError:
            os.close(lifeline)
        else:
            if pid == 0:
                _become(self._entries[role.decode()], inherited)
            self._lifelines[pid] = lifeline
            self._poll.register(lifeline, select.POLLIN)
        for descriptor in inherited:
            os.close(descriptor)
        return True

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            # Its number is still reserved while it is a zombie, so the group's signal cannot hit a stranger.
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                lifeline = self._lifelines.pop(ended.si_pid, None)
                if lifeline is not None:
                    _kill(ended.si_pid)
                _, status = os.waitpid(ended.si_pid, 0)
                if lifeline is not None:
                    self._report(lifeline, status)

    def _report(self, lifeline: int, status: int) -> None:
        with suppress(OSError):
            os.write(lifeline, STATUS.pack(status))
        with suppress(KeyError):
            self._poll.unregister(lifeline)
        os.close(lifeline)


def _become(entry: Entry, descriptors: list[int]) -> NoReturn:
    try:
        os.setsid()
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for descriptor in {int(entry.name) for entry in Path("/proc/self/fd").iterdir()} - {0, 1, 2, *descriptors}:
            with suppress(OSError):
                os.close(descriptor)
        entry(descriptors)
    except BaseException:
        traceback.print_exc()
        os._exit(70)
    os._exit(0)


def _kill(pid: int) -> None:
    for kill in (os.killpg, os.kill):  # a child that has only just been forked has no group yet
        with suppress(ProcessLookupError):
            kill(pid, signal.SIGKILL)


def _end_everything() -> None:
    """Orphans come to this process, so killing its children until none is left reaches every descendant."""
    with suppress(ChildProcessError):
        while True:
            for pid in _children():
                _kill(pid)
            os.wait()


def _children() -> list[int]:
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(status.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(status.parent.name))
    return found
