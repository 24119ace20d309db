"""Paths in commands that are printed to be pasted."""

import os
import shlex
from pathlib import Path


def path_word(path: Path) -> str:
    """One word for a POSIX shell, which no program takes for an option and no report has to spell out."""
    text = f"./{path}" if str(path).startswith("-") else str(path)
    if text.isprintable() and "##[" not in text:
        return shlex.quote(text)
    plain = b"/._-abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
    escaped = "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in os.fsencode(text))
    # The shell drops a line end from the end of what a command prints.
    return f"\"$(printf '{escaped}{'/' * text.endswith(chr(10))}')\""
