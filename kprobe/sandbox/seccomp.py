"""The system calls that a confined process loses: what Landlock does not cover."""

import errno
import os

from kprobe.sandbox import landlock
from kprobe.sandbox.bpf import ALLOW, PRETEND, Code, fail, when
from kprobe.sandbox.identity import CLONE_NEWUSER, PR_SET_PDEATHSIG

_DENY = fail(errno.EPERM)

_AF_UNIX, _SOCK_STREAM, _SOCK_SEQPACKET, _SOCKET_TYPE = 1, 1, 5, 0xF
_SIGKILL = 9
_EMPTYING = (os.O_TRUNC | os.O_RDONLY, os.O_TRUNC | os.O_ACCMODE)
_F_SETOWN, _F_SETOWN_EX = 8, 15
_TIOCSTI, _TIOCLINUX, _FIOSETOWN, _SIOCSPGRP = 0x5412, 0x541C, 0x8901, 0x8902
_FS_IOC_SETFLAGS, _FS_IOC_FSSETXATTR = 0x40086602, 0x401C5820


def rules(landlock_version: int) -> dict[str, Code]:
    return _sockets() | _process_group() | _other_processes() | _metadata() | _kernel() | _stand_ins(landlock_version)


def _each(names: str, code: Code) -> dict[str, Code]:
    return dict.fromkeys(names.split(), code)


def _sockets() -> dict[str, Code]:
    # The CUDA driver listens on a unix socket. A datagram socket could send anywhere without connecting.
    connected_kind = when(1, (_SOCK_STREAM, _SOCK_SEQPACKET), ALLOW, _DENY, mask=_SOCKET_TYPE)
    return {
        **_each("socket socketpair", when(0, (_AF_UNIX,), connected_kind, _DENY)),
        # This is the answer that the driver expects when it looks for an MPS daemon and none runs.
        "connect": fail(errno.ENOENT),
    }


def _process_group() -> dict[str, Code]:
    return {
        # ninja gives each job a group of its own, and gives up if that fails.
        **_each("setsid setpgid", PRETEND),
        "prctl": when(0, (PR_SET_PDEATHSIG,), when(1, (_SIGKILL,), ALLOW, _DENY), ALLOW),
    }


def _other_processes() -> dict[str, Code]:
    # Slowing a neighbour down would win a timing. Thread pools name their threads by id, and must not fail.
    own_or_pretend = when(0, (0,), ALLOW, PRETEND)
    return {
        **_each("ptrace pidfd_getfd process_madvise migrate_pages", _DENY),
        **_each("sched_setaffinity sched_setscheduler sched_setparam sched_setattr", own_or_pretend),
        **_each("setpriority ioprio_set", PRETEND),
        **_each("shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl", _DENY),
        **_each("mq_open mq_unlink", _DENY),
        "prlimit64": when(0, (0,), ALLOW, _DENY),
        "fcntl": when(1, (_F_SETOWN, _F_SETOWN_EX), _DENY, ALLOW),
        "ioctl": when(
            1, (_TIOCSTI, _TIOCLINUX, _FIOSETOWN, _SIOCSPGRP, _FS_IOC_SETFLAGS, _FS_IOC_FSSETXATTR), _DENY, ALLOW
        ),
    }


def _metadata() -> dict[str, Code]:
    """Landlock lets an owner change these on any file. Linkers and `shutil.copy` try, and must not fail."""
    return {
        **_each("chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat file_setattr", PRETEND),
        **_each("utime utimes futimesat utimensat", PRETEND),
        **_each("setxattr lsetxattr fsetxattr setxattrat", fail(errno.ENOTSUP)),
        **_each("removexattr lremovexattr fremovexattr removexattrat", fail(errno.ENOTSUP)),
    }


def _kernel() -> dict[str, Code]:
    return {
        **_each("unshare setns open_by_handle_at add_key request_key keyctl bpf perf_event_open", _DENY),
        **_each("userfaultfd syslog mount umount2 chroot pivot_root", _DENY),
        "clone": when(0, (0,), ALLOW, _DENY, mask=CLONE_NEWUSER),
        # A filter cannot see the arguments of these two. Libraries fall back when they seem absent.
        **_each("clone3 io_uring_setup", fail(errno.ENOSYS)),
    }


def _stand_ins(landlock_version: int) -> dict[str, Code]:
    """Blunter rules for what this kernel's Landlock lacks."""
    found: dict[str, Code] = {}
    if landlock_version < landlock.SCOPE_VERSION:
        itself = when(0, (os.getpid(), 0, -os.getpid()), ALLOW, _DENY)
        found |= _each("kill tgkill rt_sigqueueinfo rt_tgsigqueueinfo", itself)
        found |= _each("tkill pidfd_send_signal", _DENY)
    if landlock_version < landlock.TRUNCATE_VERSION:
        found["truncate"] = _DENY
        # Opening with O_TRUNC empties a file even without asking to write to it.
        for name, flags in (("open", 1), ("openat", 2)):
            found[name] = when(flags, _EMPTYING, _DENY, ALLOW, mask=os.O_TRUNC | os.O_ACCMODE)
        found["openat2"] = fail(errno.ENOSYS)
    if not landlock_version:
        found |= _each("process_vm_readv process_vm_writev", _DENY)
    return found
