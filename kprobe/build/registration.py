"""Pair the stubs and variables of a host half with the kernels and variables of its device image.

The two compilers mangle names with internal linkage differently, so names are compared demangled.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kprobe.build.directory import BuildDirectory, command
from kprobe.build.job import Unusual
from kprobe.build.split import STUB

# As in gpu/registration.cpp.
_KINDS = {"entry": 0, "global": 1, "const": 2}
_FATBIN_WRAPPER = ".long 0x466243b1, 1"
_STUB_OF = re.compile(rf"_ZZ(\w+)E{len(STUB)}{STUB}")
_ANONYMOUS = "(anonymous namespace)::"


class _Symbol(NamedTuple):
    mangled: str
    name: str
    size: int
    is_local: bool


class HostObject:
    """Reads the two listings of the object's symbols, which `nm -P` made."""

    def __init__(self, directory: BuildDirectory, unit: str) -> None:
        self._directory = directory
        self.unit = unit
        self._symbols: dict[str, _Symbol] = {}
        listings = (directory.read(f"{unit}.{kind}").splitlines() for kind in ("symbols", "names"))
        for line, demangled in zip(*listings, strict=False):
            if fields := re.fullmatch(r"(\w+)( ([A-Za-z]) \w+ (\w*))", line):
                name = demangled.removesuffix(fields[2])
                self._symbols[fields[1]] = _Symbol(fields[1], name, int(fields[4] or "0", 16), fields[3] in "tbdr")

    def kernels(self) -> Iterator[tuple[_Symbol, _Symbol]]:
        """Each with its stub."""
        for stub in self._symbols.values():
            if owner := _STUB_OF.fullmatch(stub.mangled):
                # An `extern "C"` function's own name is not mangled.
                kernel = self._symbols.get(f"_Z{owner[1]}") or self._symbols.get(re.sub(r"^L?\d+", "", owner[1]))
                if kernel is not None:
                    yield kernel, stub

    def instances(self) -> list[str]:
        """Expressions that make nvcc instantiate the template kernels which the host half uses."""
        names = (kernel.name.replace(_ANONYMOUS, "") for kernel, _ in self.kernels())
        return sorted(filter(None, map(_address_of_instance, names)))

    def table(self) -> tuple[str, list[str]]:
        """Rows of assembly, and the local symbols that they refer to."""
        listings = (self._directory.read(f"{self.unit}.{kind}").splitlines() for kind in ("entries", "entry_names"))
        on_device = {named.partition(" ")[2]: line.split() for line, named in zip(*listings, strict=False)}
        stubs = dict(self.kernels())
        if missing := [kernel.name for kernel in stubs if kernel.name not in on_device]:
            raise Unusual(f"the device half lacks {missing[0]}")
        rows, used = [], []
        for symbol in self._symbols.values():
            kind, device_name = on_device.get(symbol.name, ("", ""))
            if symbol in stubs or kind in ("global", "const"):
                stub = stubs.get(symbol)
                used += [symbol, stub] if stub else [symbol]
                rows.append(
                    f".quad {symbol.mangled}, 1f, {_KINDS[kind]}, {symbol.size}, {stub.mangled if stub else 0}\n"
                    f'.pushsection .rodata\n1: .asciz "{device_name}"\n.popsection\n'
                )
        return "".join(rows), [symbol.mangled for symbol in used if symbol.is_local]


def registration(directory: BuildDirectory, hosts: list[HostObject]) -> list[str]:
    """Writes images.s, which holds the images and their tables. Returns commands that must run before the link."""
    parts, commands = [], []
    for host in hosts:
        unit = host.unit
        rows, hidden = host.table()
        parts.append(
            f'.section .nv_fatbin,"a"\n.balign 8\n.L{unit}_image: .incbin "{unit}.fatbin"\n'
            f'.section .nvFatBinSegment,"aw"\n.balign 8\n.L{unit}_wrapper: {_FATBIN_WRAPPER}\n.quad .L{unit}_image, 0\n'
            f".data\n.balign 8\n.L{unit}_first:\n{rows}.L{unit}_end:\n"
        )
        if hidden:
            commands.append(command("objcopy", *(f"--globalize-symbol={name}" for name in hidden), f"{unit}.o"))
            parts += [f".hidden {name}\n" for name in hidden]
    images = "".join(f".quad .L{host.unit}_wrapper, .L{host.unit}_first, .L{host.unit}_end\n" for host in hosts)
    bounds = "kprobe_images, kprobe_images_end"
    parts.append(f".data\n.balign 8\n.globl {bounds}\n.hidden {bounds}\nkprobe_images:\n{images}kprobe_images_end:\n")
    directory.write("images.s", "".join(parts) + '.section .note.GNU-stack,"",%progbits\n')
    return commands


def _address_of_instance(signature: str) -> str | None:
    """`void k<float>(float*)` gives `static_cast<void (*)(float*)>(k<float>)`."""
    parameters = _opening(signature, len(signature) - 1, "()")
    if not signature[:parameters].endswith(">"):
        return None
    name = signature.rfind(" ", 0, _opening(signature, parameters - 1, "<>")) + 1
    return f"static_cast<void (*){signature[parameters:]}>({signature[name:parameters]})"


def _opening(text: str, closing: int, brackets: str) -> int:
    depth = 0
    for offset in range(closing, 0, -1):
        depth += {brackets[1]: 1, brackets[0]: -1}.get(text[offset], 0)
        if depth == 0:
            return offset
    return 0
