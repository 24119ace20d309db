"""Landlock: which files a process may touch, and whom it may signal."""

import os
import stat
import struct
from collections.abc import Iterable

from kprobe.sandbox import libc

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1, 2, 4, 8
_MAKE_CHAR, _MAKE_BLOCK = 1 << 6, 1 << 11
TRUNCATE, IOCTL_DEVICE = 1 << 14, 1 << 15

READ = EXECUTE | READ_FILE | READ_DIR
WRITE = (1 << 16) - 1 & ~(_MAKE_CHAR | _MAKE_BLOCK)
_FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEVICE

TRUNCATE_VERSION = 3
SCOPE_VERSION = 6
_ABSTRACT_SOCKETS_AND_SIGNALS = 0b11


def version() -> int:
    """The kernel's ABI version; 0 without Landlock."""
    try:
        return libc.call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def restrict(grants: Iterable[tuple[str, int]]) -> None:
    """Leave the calling thread only these rights, each beneath its path."""
    abi = version()
    handled = (1 << {1: 13, 2: 14, 3: 15, 4: 15}.get(abi, 16)) - 1
    # An older kernel accepts fields that it does not know as long as they are zero.
    attributes = struct.pack("QQQ", handled, 0, _ABSTRACT_SOCKETS_AND_SIGNALS if abi >= SCOPE_VERSION else 0)
    ruleset = libc.call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    try:
        for path, rights in grants:
            _grant(ruleset, path, rights & handled)
        libc.call("syscall", _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _grant(ruleset: int, path: str, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH)
    except OSError:
        return
    if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
        rights &= _FILE_RIGHTS
    libc.call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
    if path.startswith("/proc/"):
        # A rule holds for an inode, and procfs makes a new one once nothing holds the old.
        os.set_inheritable(descriptor, True)
    else:
        os.close(descriptor)
