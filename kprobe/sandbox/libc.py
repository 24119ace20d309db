"""System calls that Python does not wrap."""

import ctypes
import os

_libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | bytes | ctypes.Array[ctypes.c_char] | None) -> int:
    """Raises OSError. Integers go at full width, since `syscall` and `prctl` are variadic."""
    widened = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    result: int = getattr(_libc, function)(*widened)
    if result == -1:
        code = ctypes.get_errno()
        raise OSError(code, f"{function}: {os.strerror(code)}")
    return result


def prctl(option: int, *arguments: int | bytes | ctypes.Array[ctypes.c_char] | None) -> int:
    # The kernel insists that unused arguments are zero.
    return call("prctl", option, *arguments, *[0] * (4 - len(arguments)))


def read_text(path: str) -> str:
    """A file of /proc, or nothing where the kernel lacks or hides it."""
    try:
        with open(path, "rb") as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""
