"""Keep a process from the user's files where there is no Landlock, by the best means that is left."""

from __future__ import annotations

import os
import stat
from collections.abc import Sequence

from kprobe.sandbox import identity, ownership, view

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kprobe.sandbox.policy import Policy

NAMESPACES, OWN_USER = "a mount namespace", "a user id of its own"
_NO_LANDLOCK = "Landlock is not available, so"


def confine_files(policy: Policy, devices: Sequence[str]) -> tuple[str, str, str, int]:
    """Sheds privileges too. Returns the means, what it lacks, why there is none, and the limit on processes."""
    # cuInit names its threads through task/*/comm.
    writable = (*policy.writable, *(["/proc/self/task"] if policy.gpu else []))
    try:
        view.enter(policy.readable, writable, devices)
    except OSError:
        pass
    else:
        lack = f"{_NO_LANDLOCK} {NAMESPACES} confines a candidate, and it can see other processes' command lines."
        return NAMESPACES, lack, "", identity.shed(policy.processes)
    try:
        reads_all = _become_stranger(policy, devices)
    except OSError as error:
        lack = f"{_NO_LANDLOCK} a candidate can read and write whatever its user can, other processes' memory included."
        return (
            "",
            lack,
            f"there is neither Landlock nor a mount namespace, and {error}",
            identity.shed(policy.processes),
        )
    files = "every file" if reads_all else "the files that anyone may"
    lack = f"{_NO_LANDLOCK} a candidate runs under {OWN_USER}: it can read {files}, and write where anyone may."
    return OWN_USER, lack, "", policy.processes


def _become_stranger(policy: Policy, devices: Sequence[str]) -> bool:
    """Whether it had to keep the right to read everything. Raises OSError with a clause that says why it cannot."""
    if not identity.can_become_stranger():
        raise OSError("only a root that may change user can give a candidate a user id of its own")
    if shared := ownership.open_to_strangers((*policy.readable, os.getcwd(), os.path.expanduser("~"))):
        raise OSError(f"any user id may write to {shared} (`chmod o-w` mends that)")
    closed = ownership.closed_to_strangers(policy.readable, policy.writable)
    if closed and not identity.can_pass_on_reading():
        rights = "x" if os.path.isdir(closed) and closed not in policy.readable else "rX"
        raise OSError(f"{closed} is closed to a user id of its own (`chmod o+{rights}` on it mends that)")
    statuses = [os.stat(path) for path in devices if os.path.exists(path)]
    groups = {each.st_gid for each in statuses if each.st_gid and not each.st_mode & stat.S_IWOTH}
    try:
        ownership.hand_over(policy.writable, identity.spare_user())
    except OSError as error:
        raise OSError(f"its scratch folder cannot change hands ({error.strerror})") from error
    identity.become_stranger(sorted(groups), reads_all=bool(closed))
    return bool(closed)
