"""Shed privileges, and get an allowance of processes that nobody shares.

RLIMIT_NPROC counts a user's tasks, and does not bind root. So root becomes a user that nothing else is, and anyone
else enters a user namespace, which is counted apart.
"""

import ctypes
import os
import struct

from kprobe.sandbox import libc

CLONE_NEWUSER = 0x10000000
PR_SET_PDEATHSIG = 1
_PR_GET_PDEATHSIG, _PR_SET_DUMPABLE, _PR_SET_SECUREBITS, _PR_SET_NO_NEW_PRIVS, _PR_CAP_AMBIENT = 2, 4, 28, 38, 47
_AMBIENT_IS_SET, _AMBIENT_RAISE = 1, 2
_NO_SETUID_FIXUP = 1 << 2

_DAC_OVERRIDE, _KILL, _SETUID, _SETPCAP = 1, 5, 7, 8
_CAPABILITY_HEADER = struct.pack("Ii", 0x20080522, 0)

# Adding the process id gives an id that no account and no other running sandbox has.
_SPARE_USERS = 0x70000000
_MOST_PROCESS_IDS = 1 << 22
# Where the user's other tasks count too, leave room for those that start later.
_SHARED_HEADROOM = 8


def can_bound_processes() -> bool:
    return os.getuid() != 0 or _can_change_user()


def shed(processes: int) -> int:
    """Returns the RLIMIT_NPROC under which about that many more tasks can start."""
    death_signal = ctypes.create_string_buffer(4)
    libc.prctl(_PR_GET_PDEATHSIG, death_signal)
    # Root may need this to reach the paths that it was granted; Landlock still decides which those are.
    kept = _capabilities() & 1 << _DAC_OVERRIDE
    if _can_change_user():
        _become_spare_user()
    else:
        if os.getuid() != 0 and not _enter_user_namespace():
            processes = _tasks_of_user() + _SHARED_HEADROOM * processes
        _keep_capabilities(kept)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, 1)
    # A change of credentials resets both. /proc/self belongs to root unless the process is dumpable.
    libc.prctl(_PR_SET_DUMPABLE, 1)
    libc.prctl(PR_SET_PDEATHSIG, struct.unpack("i", death_signal)[0])
    return processes


def _capabilities() -> int:
    sets = ctypes.create_string_buffer(24)
    libc.call("capget", _CAPABILITY_HEADER, sets)
    effective: int = struct.unpack_from("I", sets)[0]
    return effective


def _keep_capabilities(mask: int) -> None:
    libc.call("capset", _CAPABILITY_HEADER, struct.pack("6I", mask, mask, mask, 0, 0, 0))


def _can_change_user() -> bool:
    # The parent needs CAP_KILL to end another user's process.
    needed = sum(1 << capability for capability in (_DAC_OVERRIDE, _KILL, _SETUID, _SETPCAP))
    if os.getuid() != 0 or _capabilities() & needed != needed:
        return False
    try:
        libc.prctl(_PR_CAP_AMBIENT, _AMBIENT_IS_SET, _DAC_OVERRIDE)
    except OSError:
        return False
    ranges = [[int(field) for field in line.split()] for line in libc.read_text("/proc/self/uid_map").splitlines()]
    return not ranges or any(first <= _SPARE_USERS <= first + size - _MOST_PROCESS_IDS for first, _, size in ranges)


def _become_spare_user() -> None:
    libc.prctl(_PR_SET_SECUREBITS, _NO_SETUID_FIXUP)
    user = _SPARE_USERS + os.getpid()
    os.setresuid(user, user, user)
    _keep_capabilities(1 << _DAC_OVERRIDE)
    libc.prctl(_PR_CAP_AMBIENT, _AMBIENT_RAISE, _DAC_OVERRIDE)


def _enter_user_namespace() -> bool:
    release = tuple(int(part) for part in os.uname().release.split("-")[0].split(".")[:2])
    # Under this AppArmor rule the namespace would be made, and then refuse its id maps.
    restricted = libc.read_text("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").strip() == "1"
    if release < (5, 14) or restricted:
        return False
    user, group = os.geteuid(), os.getegid()
    try:
        libc.prctl(_PR_SET_DUMPABLE, 1)
        libc.call("unshare", CLONE_NEWUSER)
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    except OSError:
        return False
    return True


def _tasks_of_user() -> int:
    total = 0
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            status = os.stat(f"/proc/{name}/task")
        except OSError:
            continue
        if status.st_uid == os.getuid():
            total += status.st_nlink - 2
    return total
