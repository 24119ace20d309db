"""Shed privileges, and get an allowance of processes that nobody shares.

RLIMIT_NPROC counts a user's tasks, and does not bind root. So root becomes a user that nothing else is, and anyone
else enters a user namespace, which is counted apart.
"""

import ctypes
import os
import struct
from collections.abc import Sequence

from kprobe.sandbox import libc

CLONE_NEWUSER = 0x10000000
PR_SET_PDEATHSIG = 1
_PR_GET_PDEATHSIG, _PR_SET_DUMPABLE, _PR_SET_SECUREBITS, _PR_SET_NO_NEW_PRIVS, _PR_CAP_AMBIENT = 2, 4, 28, 38, 47
_AMBIENT_IS_SET, _AMBIENT_RAISE = 1, 2
_NO_SETUID_FIXUP = 1 << 2

_CHOWN, _DAC_OVERRIDE, _DAC_READ_SEARCH, _KILL, _SETGID, _SETUID, _SETPCAP = 0, 1, 2, 5, 6, 7, 8
_CAPABILITY_HEADER = struct.pack("Ii", 0x20080522, 0)

# Adding the process id gives an id that no account and no other running sandbox has.
SPARE_USERS = 0x70000000
_MOST_PROCESS_IDS = 1 << 22
# Where the user's other tasks count too, leave room for those that start later.
_SHARED_HEADROOM = 8

_namespaced_process = 0
"""The process that has entered a user namespace of its own."""


def can_bound_processes() -> bool:
    return os.getuid() != 0 or can_change_user()


def can_change_user() -> bool:
    """And still reach the paths that it was granted, whoever owns them."""
    return _can_take_spare_id() and _can_pass_on(_DAC_OVERRIDE)


def can_become_stranger() -> bool:
    # The judge needs the first to clear the scratch folder away.
    return _can_take_spare_id() and _has(_DAC_OVERRIDE, _CHOWN, _SETGID) and _is_mapped("gid_map")


def can_pass_on_reading() -> bool:
    return _can_pass_on(_DAC_READ_SEARCH)


def spare_user() -> int:
    return SPARE_USERS + os.getpid()


def shed(processes: int) -> int:
    """Returns the RLIMIT_NPROC under which about that many more tasks can start."""
    death_signal = _death_signal()
    if can_change_user():
        # Root may need this to reach the paths that it was granted; Landlock or the mounts decide which those are.
        _become_spare_user(_DAC_OVERRIDE)
    else:
        kept = _capabilities() & 1 << _DAC_OVERRIDE if os.getuid() == 0 else 0
        if os.getuid() != 0 and not _is_counted_apart():
            processes = _tasks_of_user() + _SHARED_HEADROOM * processes
        _keep_capabilities(kept)
    _settle(death_signal)
    return processes


def become_stranger(groups: Sequence[int], *, reads_all: bool) -> None:
    """A user and a group that own nothing."""
    death_signal, spare = _death_signal(), spare_user()
    os.setgroups(groups)
    os.setresgid(spare, spare, spare)
    _become_spare_user(_DAC_READ_SEARCH if reads_all else None)
    _settle(death_signal)


def enter_user_namespace() -> None:
    """Every id that this process may use keeps its number there. Raises OSError."""
    global _namespaced_process
    # Under this AppArmor rule the namespace would be made, and then refuse its id maps.
    if os.getuid() and libc.read_text("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").strip() == "1":
        raise PermissionError("AppArmor forbids user namespaces")
    death_signal = _death_signal()
    libc.prctl(_PR_SET_DUMPABLE, 1)
    if _has(_SETUID, _SETGID):
        _unshare_with_every_id()
    else:
        user, group = os.geteuid(), os.getegid()
        libc.call("unshare", CLONE_NEWUSER)
        if os.path.exists("/proc/self/setgroups"):  # gVisor may have none
            _write("/proc/self/setgroups", "deny")
        _write("/proc/self/uid_map", f"{user} {user} 1")
        _write("/proc/self/gid_map", f"{group} {group} 1")
    libc.prctl(PR_SET_PDEATHSIG, death_signal)
    _namespaced_process = os.getpid()


def _unshare_with_every_id() -> None:
    """Only a process that stays outside may map more than its own id."""
    maps = {
        f"/proc/{os.getpid()}/{name}": "".join(f"{first} {first} {size}\n" for first, size in _ranges(name))
        for name in ("uid_map", "gid_map")
    }
    waiting, entered = os.pipe()
    if (helper := os.fork()) == 0:
        try:
            os.close(entered)
            if os.read(waiting, 1):
                for path, text in maps.items():
                    _write(path, text)
        finally:
            os._exit(0)
    try:
        libc.call("unshare", CLONE_NEWUSER)
        os.write(entered, b".")
    finally:
        os.close(waiting)
        os.close(entered)
        os.waitpid(helper, 0)
    if not all(map(libc.read_text, maps)):
        raise PermissionError("the user namespace refuses its id maps")


def _write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)


def _death_signal() -> int:
    found = ctypes.create_string_buffer(4)
    libc.prctl(_PR_GET_PDEATHSIG, found)
    number: int = struct.unpack("i", found)[0]
    return number


def _settle(death_signal: int) -> None:
    libc.prctl(_PR_SET_NO_NEW_PRIVS, 1)
    # A change of credentials resets both. /proc/self belongs to root unless the process is dumpable.
    libc.prctl(_PR_SET_DUMPABLE, 1)
    libc.prctl(PR_SET_PDEATHSIG, death_signal)


def _capabilities() -> int:
    sets = ctypes.create_string_buffer(24)
    libc.call("capget", _CAPABILITY_HEADER, sets)
    effective: int = struct.unpack_from("I", sets)[0]
    return effective


def _has(*capabilities: int) -> bool:
    held = _capabilities()
    return all(held & 1 << capability for capability in capabilities)


def _keep_capabilities(mask: int) -> None:
    libc.call("capset", _CAPABILITY_HEADER, struct.pack("6I", mask, mask, mask, 0, 0, 0))


def _can_pass_on(capability: int) -> bool:
    """To the programs that it starts under another user id."""
    try:
        libc.prctl(_PR_CAP_AMBIENT, _AMBIENT_IS_SET, capability)
    except OSError:
        return False
    return _has(capability, _SETPCAP)


def _can_take_spare_id() -> bool:
    # The parent needs CAP_KILL to end another user's process.
    return os.getuid() == 0 and _has(_KILL, _SETUID) and _is_mapped("uid_map")


def _ranges(name: str) -> list[tuple[int, int]]:
    rows = map(str.split, libc.read_text(f"/proc/self/{name}").splitlines())
    return [(int(first), int(size)) for first, _, size in rows]


def _is_mapped(name: str) -> bool:
    if not os.path.exists(f"/proc/self/{name}"):
        return True
    return any(first <= SPARE_USERS <= first + size - _MOST_PROCESS_IDS for first, size in _ranges(name))


def _become_spare_user(capability: int | None) -> None:
    if capability is not None:
        libc.prctl(_PR_SET_SECUREBITS, _NO_SETUID_FIXUP)
    user = spare_user()
    os.setresuid(user, user, user)
    _keep_capabilities(0 if capability is None else 1 << capability)
    if capability is not None:
        libc.prctl(_PR_CAP_AMBIENT, _AMBIENT_RAISE, capability)


def _is_counted_apart() -> bool:
    if tuple(int(part) for part in os.uname().release.split("-")[0].split(".")[:2]) < (5, 14):
        return False
    try:
        if _namespaced_process != os.getpid():
            enter_user_namespace()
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
