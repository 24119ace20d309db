"""Without Landlock: a mount namespace whose root holds only the granted paths."""

import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from kprobe.sandbox import identity, libc

_CLONE_NEWNS = 0x20000
_READ_ONLY, _NO_SETUID, _NO_DEVICES, _NO_EXECUTION = 1, 2, 4, 8
_REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 1 << 5, 1 << 12, 1 << 14, 1 << 18
# The new root is put together over one of these, which nobody else sees.
_STAGES = ("/dev/pts", "/dev/shm", "/var", "/run", "/tmp")
# Debian's compilers and CUDA are reached through the links in /etc/alternatives.
_ALWAYS = ("/etc/alternatives", "/proc", "/proc/self/exe")
_MOST_LINKS = 40
_PR_SET_MM, _EXE_FILE = 35, 13


def enter(readable: Sequence[str], writable: Sequence[str], devices: Sequence[str]) -> None:
    """Raises OSError, and then leaves every path as it was. The caller must shed its capabilities afterwards."""
    before = _namespace()
    _unshare()
    if _namespace() == before:  # an old gVisor reports success, and makes none
        raise OSError("there are no mount namespaces")
    _mount(None, "/", _RECURSIVE | _PRIVATE)
    granted = [path for path in (*readable, *_ALWAYS, *writable, *devices) if os.path.exists(path)]
    changeable = {os.path.realpath(path) for path in (*writable, *devices) if os.path.exists(path)}
    real = set(filter(os.path.exists, map(os.path.realpath, granted)))
    sources = sorted(path for path in real if path in changeable or real.isdisjoint(_parents(path)))
    here = os.getcwd()
    free = (path for path in map(os.path.realpath, _STAGES) if not _overlaps(path, real) and os.path.isdir(path))
    if (stage := next(free, None)) is None:
        raise OSError("no folder is free to build a root in")
    links = dict(_links(sources, (*granted, *_spellings())))
    libc.call("mount", b"kprobe", os.fsencode(stage), b"tmpfs", _NO_SETUID | _NO_DEVICES, b"mode=755")
    try:
        # All of the outline comes first, so that nothing is ever created inside a real folder.
        _outline(stage, sources, (here, "/tmp", "/dev/shm"), links)
        for source in sources:
            _mount(source, stage + source, _BIND | _RECURSIVE)
        for point in _mount_points(stage):
            if (path := point.removeprefix(stage)) not in changeable:
                _seal(point, keeps_devices=path.startswith("/dev/"))
        _cover_other_processes(stage)
        _seal_own_program(stage)
        os.chroot(stage)
    except OSError:
        with suppress(OSError):
            libc.call("umount2", os.fsencode(stage), 2)
        raise
    os.chdir(here)


def _unshare() -> None:
    """Only another user id or another user namespace keeps a process out of /proc/PID/root and /proc/PID/mem."""
    if identity.can_change_user():
        with suppress(PermissionError):
            libc.call("unshare", _CLONE_NEWNS)
            return
    identity.enter_user_namespace()
    libc.call("unshare", _CLONE_NEWNS)


def _namespace() -> str:
    return os.readlink("/proc/self/ns/mnt")


def _cover_other_processes(stage: str) -> None:
    """gVisor shows every process's environment to everyone."""
    if os.stat("/proc/self/environ").st_mode & stat.S_IROTH:
        for name in set(filter(str.isdigit, os.listdir("/proc"))) - {str(os.getpid())}:
            with suppress(FileNotFoundError, ProcessLookupError):
                libc.call("mount", b"kprobe", os.fsencode(f"{stage}/proc/{name}"), b"tmpfs", _READ_ONLY, None)


def _seal_own_program(stage: str) -> None:
    """/proc/self/exe leads outside. Linux lets nobody write to a running program, but gVisor does."""
    if _can_write("/proc/self/exe"):
        with open(stage + os.readlink("/proc/self/exe"), "rb") as program:
            libc.prctl(_PR_SET_MM, _EXE_FILE, program.fileno())
        if _can_write("/proc/self/exe"):
            raise OSError("the running program cannot be made read-only")


def _can_write(path: str) -> bool:
    try:
        os.close(os.open(path, os.O_WRONLY))
    except OSError:
        return False
    return True


def _mount(source: str | None, target: str, flags: int) -> None:
    libc.call("mount", os.fsencode(source or "none"), os.fsencode(target), b"none", flags, None)


def _parents(path: str) -> Iterator[str]:
    while path != "/":
        yield (path := os.path.dirname(path))


def _overlaps(path: str, others: set[str]) -> bool:
    return any(other == path or path in _parents(other) for other in others) or not others.isdisjoint(_parents(path))


def _spellings() -> Iterator[str]:
    """Paths by which programs will look for what was granted under its real name."""
    named = (part for value in os.environ.values() for part in value.split(os.pathsep))
    return (path for path in (sys.executable, *sys.path, *named) if path.startswith("/") and os.path.exists(path))


def _links(sources: Sequence[str], spellings: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Those beside the way to each source, such as /lib64, and those that any of the spellings passes."""
    beside: list[str] = []
    for folder in {parent for source in sources for parent in _parents(source) if not parent.startswith("/proc")}:
        with suppress(OSError), os.scandir(folder) as entries:
            beside += (entry.path for entry in entries if entry.is_symlink())
    for path in {*beside, *spellings}:
        with suppress(OSError):
            yield from _links_along(path)


def _links_along(path: str) -> Iterator[tuple[str, str]]:
    reached, ahead, passed = "/", os.path.join(os.getcwd(), path).split("/"), 0
    while ahead and passed < _MOST_LINKS and reached != "/proc":
        step = os.path.normpath(os.path.join(reached, ahead.pop(0)))
        if os.path.islink(step):
            target = os.readlink(step)
            yield step, target
            reached, ahead, passed = "/" if target.startswith("/") else reached, target.split("/") + ahead, passed + 1
        else:
            reached = step


def _outline(stage: str, sources: Sequence[str], folders: Sequence[str], links: dict[str, str]) -> None:
    for folder in {*map(os.path.dirname, (*sources, *links)), *map(os.path.realpath, folders)}:
        os.makedirs(stage + folder, exist_ok=True)
    for source in sources:
        if os.path.isdir(source):
            os.makedirs(stage + source, exist_ok=True)
        else:
            os.close(os.open(stage + source, os.O_CREAT | os.O_WRONLY, 0o644))
    for link, target in links.items():
        os.symlink(target, stage + link)


def _mount_points(stage: str) -> set[str]:
    with open("/proc/self/mountinfo", "rb") as file:
        escaped = [line.split(b" ")[4] for line in file]
    points = (os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), each)) for each in escaped)
    return {stage, *(point for point in points if point.startswith(stage + "/"))}


def _seal(point: str, *, keeps_devices: bool) -> None:
    try:
        flags = os.statvfs(point).f_flag
    except (FileNotFoundError, PermissionError):
        return  # it is covered by another mount, or closed to this user
    if not flags & _READ_ONLY:
        # In a user namespace, a mount may not lose a restriction that it came with.
        kept = flags & (_NO_DEVICES | _NO_EXECUTION) | (0 if keeps_devices else _NO_DEVICES)
        _mount(None, point, _REMOUNT | _BIND | _READ_ONLY | _NO_SETUID | kept)
        if not os.statvfs(point).f_flag & _READ_ONLY:
            raise OSError(f"{point} cannot be made read-only")
