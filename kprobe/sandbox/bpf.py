"""Assemble and install a seccomp filter."""

import ctypes
import errno
import os
import struct

from kprobe.sandbox import libc, syscalls

Code = list[bytes]

_LOAD, _AND, _JUMP_IF_EQUAL, _JUMP_IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_X32_CALLS = 0x40000000
_WORD = 0xFFFFFFFF
_PR_SET_SECCOMP, _MODE_FILTER = 22, 2


def _instruction(operation: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, if_true, if_false, value & _WORD)


def fail(code: int) -> Code:
    return [_instruction(_RETURN, 0x00050000 | code)]


ALLOW = [_instruction(_RETURN, 0x7FFF0000)]
PRETEND = fail(0)
"""Report success and do nothing."""


def when(argument: int, values: tuple[int, ...], then: Code, otherwise: Code, mask: int = _WORD) -> Code:
    """Branch on an argument's low word, which is all that the kernel reads of an `int`."""
    load = [_instruction(_LOAD, _ARGUMENTS + 8 * argument), _instruction(_AND, mask)]
    tests = [
        _instruction(_JUMP_IF_EQUAL, value, if_true=len(values) - 1 - index + len(otherwise))
        for index, value in enumerate(values)
    ]
    return load + tests + otherwise + then


def is_available() -> bool:
    if os.uname().machine not in syscalls.ARCHITECTURES or struct.calcsize("P") != 8:
        return False
    try:
        libc.prctl(_PR_SET_SECCOMP, _MODE_FILTER, None)
    except OSError as error:
        return error.errno == errno.EFAULT  # it got as far as reading the filter
    return False


def install(rules: dict[str, Code]) -> None:
    """Calls without a rule are allowed. The 32-bit interfaces number theirs differently, so they are shut."""
    machine = os.uname().machine
    program = [
        _instruction(_LOAD, _ARCHITECTURE),
        _instruction(_JUMP_IF_EQUAL, syscalls.ARCHITECTURES[machine], if_false=2),
        _instruction(_LOAD, _NUMBER),
        _instruction(_JUMP_IF_AT_LEAST, _X32_CALLS, if_false=1),
        *fail(errno.ENOSYS),
    ]
    for name, code in rules.items():
        if (number := syscalls.number(name, machine)) is not None:
            program += [_instruction(_JUMP_IF_EQUAL, number, if_false=len(code)), *code]
    program += ALLOW
    buffer = ctypes.create_string_buffer(b"".join(program))
    libc.prctl(_PR_SET_SECCOMP, _MODE_FILTER, struct.pack("HP", len(program), ctypes.addressof(buffer)))
