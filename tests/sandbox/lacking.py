"""Run a command as on a machine that lacks something: `python lacking.py landlock,namespaces COMMAND...`."""

import errno
import os
import sys

from kprobe.sandbox import bpf, libc, syscalls

PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS = 24, 38
CAPABILITIES = {"read_search": 2, "setuid": 7, "sys_admin": 21}


def lose(lacks):
    syscalls._NUMBERS.update({f"landlock{number}": (number, number) for number in (444, 445, 446)})
    rules = {name: bpf.fail(errno.ENOSYS) for name in syscalls._NUMBERS if "landlock" in lacks and "landlock" in name}
    if "namespaces" in lacks:  # as Docker's default filter does
        rules["unshare"] = bpf.fail(errno.EPERM)
    if os.getuid():
        libc.prctl(PR_SET_NO_NEW_PRIVS, 1)
    bpf.install(rules)
    for name in CAPABILITIES.keys() & lacks if os.getuid() == 0 else ():
        libc.prctl(PR_CAPBSET_DROP, CAPABILITIES[name])


if __name__ == "__main__":
    lose(set(sys.argv[1].split(",")))
    os.execvp(sys.argv[2], sys.argv[2:])
