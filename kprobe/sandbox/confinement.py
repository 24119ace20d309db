"""Apply a policy to the calling process."""

from __future__ import annotations

import os
import resource
from collections.abc import Iterator

from kprobe.sandbox import bpf, identity, landlock, seccomp

TYPE_CHECKING = False  # `typing` and msgspec would double the time that `run` takes to start a command
if TYPE_CHECKING:
    from kprobe.sandbox.policy import Policy

_PLAIN_DEVICES = ("null", "zero", "full", "random", "urandom")
_MACHINE_FACTS = ("cpuinfo", "meminfo", "stat", "loadavg", "uptime", "version", "filesystems", "sys/vm", "sys/kernel")
_DRIVER_FACTS = ("driver", "modules", "devices")


def missing() -> list[str]:
    """A sentence for each means of confinement that this machine lacks."""
    sentences = []
    version = landlock.version()
    if not version:
        sentences.append(
            "Landlock is not available, so a candidate can read and write whatever its user can, "
            "other processes' memory included."
        )
    elif version < landlock.TRUNCATE_VERSION:
        sentences.append("Landlock is older than in Linux 6.2, so a candidate can empty the files that it may read.")
    if not bpf.is_available():
        sentences.append("seccomp is not available, so a candidate can use the network and leave processes behind.")
    if not identity.can_bound_processes():
        sentences.append("kprobe runs as root and cannot change user, so nothing limits a candidate's processes.")
    return sentences


def confine(policy: Policy, *, own_group: bool = True) -> list[str]:
    """Confine this process and its descendants for good, as a process group of their own. Returns `missing()`.

    Call it in a fresh fork: other threads would stay free. Descriptors that are open stay usable.
    Under a tool that already leads a group for this process alone, `own_group` is false, so that both end together.
    """
    sentences = missing()
    if len(os.listdir("/proc/self/task")) > 1:
        sentences.append("The process already had other threads, and they are not confined.")
    if own_group and os.getpgid(0) != os.getpid():
        os.setsid()
    _die_first_when_memory_runs_out()
    _limit(resource.RLIMIT_NPROC, identity.shed(policy.processes))
    _limit(resource.RLIMIT_FSIZE, policy.file_bytes)
    _limit(resource.RLIMIT_CORE, 0)
    # RLIMIT_AS would count the terabytes of address space that CUDA reserves.
    _limit(resource.RLIMIT_DATA, policy.memory_bytes)
    if version := landlock.version():
        landlock.restrict(_grants(policy))
    if bpf.is_available():
        bpf.install(seccomp.rules(version))
    return sentences


def _die_first_when_memory_runs_out() -> None:
    if os.access("/proc/self/oom_score_adj", os.W_OK):
        with open("/proc/self/oom_score_adj", "w") as file:
            file.write("1000")


def _limit(kind: int, value: int | None) -> None:
    if value is not None:
        hard = resource.getrlimit(kind)[1]
        value = value if hard == resource.RLIM_INFINITY else min(value, hard)
        resource.setrlimit(kind, (value, value))


def _grants(policy: Policy) -> Iterator[tuple[str, int]]:
    read_and_write = landlock.READ | landlock.WRITE_FILE | landlock.TRUNCATE | landlock.IOCTL_DEVICE
    yield from ((path, landlock.READ) for path in policy.readable)
    yield from ((path, landlock.WRITE) for path in policy.writable)
    yield from ((f"/dev/{name}", read_and_write) for name in _PLAIN_DEVICES)
    yield from ((f"/proc/{name}", landlock.READ) for name in ("self", *_MACHINE_FACTS))
    if policy.gpu:
        devices = [name for name in os.listdir("/dev") if name.startswith("nvidia") or name == "dxg"]
        yield from ((f"/dev/{name}", read_and_write) for name in devices)
        yield from ((f"/proc/{name}", landlock.READ) for name in _DRIVER_FACTS)
        yield "/dev", landlock.READ_DIR
        # cuInit names its threads through task/*/comm, and fails with error 304 if it cannot.
        yield "/proc/self/task", read_and_write
