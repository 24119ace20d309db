"""`# kprobe: ignore[CODE]`, and the same after `//`."""

import re

from kprobe.source.file import File

_COMMENT = re.compile(r"(?:#|//|/\*)\s*kprobe:\s*ignore\[([^\]\n]*)\]")


def is_ignored(file: File, line: int, code: str) -> bool:
    """By a comment on its line, or on a line of its own just above. A prefix stands for every code under it."""
    comments = list(_COMMENT.finditer(file.line(line)))
    if line > 1 and (above := _COMMENT.match(file.line(line - 1).lstrip())):
        comments.append(above)
    prefixes = (prefix for comment in comments for prefix in comment[1].upper().replace(",", " ").split())
    return any(prefix.startswith("KP") and code.startswith(prefix) for prefix in prefixes)
