"""Without Landlock or namespaces: root's candidate becomes a stranger, whom the files' own permissions keep out."""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from kprobe.sandbox import identity


def closed_to_strangers(readable: Sequence[str], writable: Sequence[str]) -> str | None:
    """The first folder on the way to any of these, or the first readable path, that others may not use."""
    for path in filter(os.path.exists, (*readable, *writable)):
        for spelling in (os.path.abspath(path), os.path.realpath(path)):
            if closed := next((each for each in _way_to(spelling) if not os.stat(each).st_mode & stat.S_IXOTH), None):
                return closed
        mode = os.stat(path).st_mode
        if path in readable and (not mode & stat.S_IROTH or (stat.S_ISDIR(mode) and not mode & stat.S_IXOTH)):
            return path
    return None


def open_to_strangers(paths: Iterable[str]) -> str | None:
    """The first of these that anyone may change, as on a network share that ignores permissions."""
    for path in filter(os.path.exists, paths):
        mode = os.stat(path).st_mode
        if mode & stat.S_IWOTH and not mode & stat.S_ISVTX and not stat.S_ISCHR(mode):
            return path
    return None


def is_a_strangers(path: str) -> bool:
    return os.path.exists(path) and os.stat(path).st_uid >= identity.SPARE_USERS


def hand_over(paths: Iterable[str], user: int) -> None:
    """With all that is in them, for that user alone to change. Nothing outside changes hands through a link."""
    for path in filter(os.path.exists, paths):
        os.chown(path, user, user)
        for _, folders, files, descriptor in os.fwalk(path) if os.path.isdir(path) else ():
            for name in (*folders, *files):
                with suppress(FileNotFoundError):
                    _hand_over(name, descriptor, user)


def _hand_over(name: str, folder: int, user: int) -> None:
    status = os.stat(name, dir_fd=folder, follow_symlinks=False)
    if stat.S_ISDIR(status.st_mode) or status.st_nlink == 1 or status.st_uid >= identity.SPARE_USERS:
        os.chown(name, user, user, dir_fd=folder, follow_symlinks=False)
        if not stat.S_ISLNK(status.st_mode):
            os.chmod(name, status.st_mode & 0o755, dir_fd=folder)


def _way_to(path: str) -> Iterator[str]:
    parts = path.split("/")[1:-1]
    return ("/" + "/".join(parts[:count]) for count in range(1, len(parts) + 1))
