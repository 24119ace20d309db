"""The process between `run` and its command: it ends the command's whole group, whatever becomes of the caller.

A script, run by a bare interpreter. It and all that it imports keep to the cheapest standard modules.
"""

import _signal as signal  # type: ignore[import-not-found]
import marshal
import os
import resource
import sys
from types import ModuleType, SimpleNamespace

_PR_SET_CHILD_SUBREAPER = 36
_CANNOT_START = 127


def main() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD, signal.SIGTERM})
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _skip_package_initialisers()
    from kprobe.sandbox import identity, libc

    request = SimpleNamespace(**marshal.load(sys.stdin.buffer))
    libc.prctl(identity.PR_SET_PDEATHSIG, signal.SIGTERM)
    try:  # noqa: SIM105
        libc.prctl(_PR_SET_CHILD_SUBREAPER, 1)
    except OSError:
        pass  # an old gVisor has none: orphans still die with their group, and init reaps them
    if os.getppid() != request.caller:
        return
    child = os.fork()
    if child == 0:
        libc.prctl(identity.PR_SET_PDEATHSIG, signal.SIGKILL)
        _become(request)
    _wait_for_end_or_stop(child)
    code = _end_group(child)
    _take_back(request.policy["writable"])
    _exit_as(code)


def _skip_package_initialisers() -> None:
    here = os.path.dirname(__file__)
    for name, folder in (("kprobe", os.path.dirname(here)), ("kprobe.sandbox", here)):
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [folder]


def _become(request: SimpleNamespace) -> None:
    from kprobe.sandbox import confinement, consent

    policy = SimpleNamespace(**request.policy)
    if request.has_consent:
        consent.give()
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.chdir(request.cwd)
        if request.program is None:
            import json

            print(json.dumps(confinement.apply(policy)), flush=True)  # type: ignore[arg-type]
            return
        confinement.confine(policy)  # type: ignore[arg-type]
        for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        os.execve(request.program, request.argv, request.env)
    except (OSError, ValueError, consent.UnconfinedError) as error:
        print(f"cannot run {request.argv[0]}: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(_CANNOT_START)


def _wait_for_end_or_stop(child: int) -> None:
    """The child is left unreaped, so that its id, which names the group, cannot be reused."""
    while signal.sigwait({signal.SIGCHLD, signal.SIGTERM}) == signal.SIGCHLD:
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if ended.si_pid == child:
                return
            os.waitpid(ended.si_pid, 0)


def _end_group(child: int) -> int:
    os.kill(child, signal.SIGKILL)  # it may not have made its group yet
    if os.getpgid(child) == child:
        os.killpg(child, signal.SIGKILL)
    status = os.waitpid(child, 0)[1]
    try:
        while True:
            os.waitpid(-child, 0)
    except ChildProcessError:
        return os.waitstatus_to_exitcode(status)


def _take_back(folders: list[str]) -> None:
    """A later process may get the same user id, and must own nothing that this one made."""
    from kprobe.sandbox import landlock

    if os.getuid() == 0 and not landlock.version():
        from kprobe.sandbox import ownership

        ownership.hand_over([each for each in folders if ownership.is_a_strangers(each)], 0)


def _exit_as(code: int) -> None:
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-code})
        os.kill(os.getpid(), -code)
    os._exit(code)


if __name__ == "__main__":
    main()
