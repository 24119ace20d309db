"""Apply a policy to the calling process."""

from __future__ import annotations

import os
import resource
from collections.abc import Iterator

from kprobe.sandbox import bpf, consent, identity, landlock, seccomp

TYPE_CHECKING = False  # `typing` and msgspec would double the time that `run` takes to start a command
if TYPE_CHECKING:
    from kprobe.sandbox.policy import Policy

_PLAIN_DEVICES = ("null", "zero", "full", "random", "urandom")
_MACHINE_FACTS = ("cpuinfo", "meminfo", "stat", "loadavg", "uptime", "version", "filesystems", "sys/vm", "sys/kernel")
_DRIVER_FACTS = ("driver", "modules", "devices")


Outcome = tuple[str, list[str], str]
"""The fields of `survey.Protection`."""


def confine(policy: Policy, *, own_group: bool = True) -> list[str]:
    """Confine this process and its descendants for good, as a process group of their own. Returns what is missing.

    Call it in a fresh fork: other threads would stay free. Descriptors that are open stay usable.
    Under a tool that already leads a group for this process alone, `own_group` is false, so that both end together.
    Raises UnconfinedError where the user's files stay in reach, unless the user has allowed that.
    """
    _, lacks, obstacle = apply(policy, own_group=own_group)
    if obstacle and not consent.is_given():
        raise consent.UnconfinedError(f"it cannot be confined, since {obstacle}: {consent.REMEDY}")
    return lacks


def apply(policy: Policy, *, own_group: bool = True) -> Outcome:
    """As much of the policy as this machine can enforce."""
    has_threads = len(os.listdir("/proc/self/task")) > 1
    if own_group and os.getpgid(0) != os.getpid():
        os.setsid()
    _die_first_when_memory_runs_out()
    if version := landlock.version():
        means, lacks, obstacle = with_landlock()
        processes = identity.shed(policy.processes)
        landlock.restrict(_grants(policy))
    else:
        (means, lacks, obstacle), processes = _without_landlock(policy)
    _limit(resource.RLIMIT_NPROC, processes)
    _limit(resource.RLIMIT_FSIZE, policy.file_bytes)
    _limit(resource.RLIMIT_CORE, 0)
    # RLIMIT_AS would count the terabytes of address space that CUDA reserves.
    _limit(resource.RLIMIT_DATA, policy.memory_bytes)
    if bpf.is_available():
        bpf.install(seccomp.rules(version))
    if has_threads:
        lacks.append("The process already had other threads, and they are not confined.")
    return means, lacks, obstacle or ("its process already has other threads" if has_threads else "")


def with_landlock() -> Outcome:
    return _outcome("Landlock", identity.can_bound_processes())


def _without_landlock(policy: Policy) -> tuple[Outcome, int]:
    """With the limit on processes."""
    from kprobe.sandbox import fallback  # where there is Landlock, no command pays for this import

    means, lack, obstacle, processes = fallback.confine_files(policy, _devices(policy))
    return _outcome(means, os.getuid() != 0, lack, obstacle), processes


def _outcome(means: str, bounds_processes: bool, lack: str = "", obstacle: str = "") -> Outcome:
    lacks = [lack] if lack else []
    if not bpf.is_available():
        lacks.append("seccomp is not available, so a candidate can use the network and leave processes behind.")
        obstacle = obstacle or "seccomp is not available"
    if not bounds_processes:
        lacks.append("kprobe runs as root and cannot change user, so nothing limits a candidate's processes.")
    return means, lacks, obstacle


def _die_first_when_memory_runs_out() -> None:
    if os.access("/proc/self/oom_score_adj", os.W_OK):
        with open("/proc/self/oom_score_adj", "w") as file:
            file.write("1000")


def _limit(kind: int, value: int | None) -> None:
    if value is not None:
        hard = resource.getrlimit(kind)[1]
        value = value if hard == resource.RLIM_INFINITY else min(value, hard)
        resource.setrlimit(kind, (value, value))


def _devices(policy: Policy) -> list[str]:
    gpus = [name for name in os.listdir("/dev") if name.startswith("nvidia") or name == "dxg"] if policy.gpu else []
    return [f"/dev/{name}" for name in (*_PLAIN_DEVICES, *gpus)]


def _grants(policy: Policy) -> Iterator[tuple[str, int]]:
    read_and_write = landlock.READ | landlock.WRITE_FILE | landlock.TRUNCATE | landlock.IOCTL_DEVICE
    yield from ((path, landlock.READ) for path in policy.readable)
    yield from ((path, landlock.WRITE) for path in policy.writable)
    yield from ((path, read_and_write) for path in _devices(policy))
    yield from ((f"/proc/{name}", landlock.READ) for name in ("self", *_MACHINE_FACTS))
    if policy.gpu:
        yield from ((f"/proc/{name}", landlock.READ) for name in _DRIVER_FACTS)
        yield "/dev", landlock.READ_DIR
        # cuInit names its threads through task/*/comm, and fails with error 304 if it cannot.
        yield "/proc/self/task", read_and_write
