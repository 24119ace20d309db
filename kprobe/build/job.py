"""One project on its way through a build directory: the steps that all routes share."""

import functools
import re
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from kprobe.build import flags
from kprobe.build.cache import key_of
from kprobe.build.diagnostics import Log
from kprobe.build.directory import BuildDirectory, BuildStep
from kprobe.build.project import Project, ProjectFile
from kprobe.build.tools import STOCK, BuildTools, Headers
from kprobe.emulator.text import CppText
from kprobe.model.extension import NO_HALF_MACROS, Blame, Diagnostic

NO_HALF_OPERATORS = tuple(f"-D{macro}" for macro in NO_HALF_MACROS)

_UMBRELLA = re.compile(r"^[ \t]*#[ \t]*include[ \t]*<torch/(extension|torch|types)\.h>", re.MULTILINE)
_MACRO = re.compile(r"^[ \t]*#[ \t]*(define|undef)\b", re.MULTILINE)
_INCLUDES_ONLY = re.compile(r"(?:\s*#[ \t]*(?:include[ \t]*<|line\b|pragma once)[^\n]*\n)*\s*")


class Product(NamedTuple):
    """Describes the library that a route has left in the build directory."""

    route: Literal["fast", "stock"]
    imports: list[str]
    ptx: str | None
    why_stock: str = ""
    runs_ptx: bool = False


class Unusual(Exception):
    """The fast route cannot promise the stock build's result."""

    def __init__(self, reason: str, unit_name: str | None = None) -> None:
        super().__init__(reason)
        self.unit_name = unit_name


class Rejected(Exception):
    """The build failed, and it is known whose fault that is."""

    def __init__(self, blame: Blame, log: Log) -> None:
        self.blame = blame
        self.log = log


def umbrella(unit: ProjectFile) -> str | None:
    """The widest of PyTorch's all-in-one headers that the unit includes."""
    names = set(_UMBRELLA.findall(CppText(unit.text).code))
    return None if not names else "torch/types.h" if names == {"types"} else "torch/extension.h"


def defines_before_torch(unit: ProjectFile) -> bool:
    """Such a macro reaches into PyTorch's headers, and may break parts of them that the fast route leaves out."""
    code = CppText(unit.text).code
    firsts = {found[1]: found.start() for found in reversed(list(_UMBRELLA.finditer(code)))}
    wide = [start for name, start in firsts.items() if name != "types"]
    return bool(firsts) and _MACRO.search(code, 0, min(wide or firsts.values())) is not None


class BuildJob:
    def __init__(self, project: Project, tools: BuildTools, directory: BuildDirectory) -> None:
        self.project = project
        self.tools = tools
        self.directory = directory
        self.write_headers("stock")

    @functools.cached_property
    def cuda_flags(self) -> list[str]:
        """With a PyTorch that has no CUDA, source is only checked, and what is missing has stand-ins."""
        if self.tools.toolchain.torch_has_cuda:
            return self.tools.cuda_flags
        return [
            *self.tools.cuda_flags,
            "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE",
            f"-isystem{self.tools.vendor_stand_ins()}",
        ]

    def write_headers(self, tree: str, rewrite: Callable[[str], str] = str) -> list[str]:
        """Returns the texts. A tree is one version of the project's files."""
        texts = [rewrite(header.text) for header in self.project.headers]
        for header, text in zip(self.project.headers, texts, strict=True):
            self.directory.write(f"{tree}/{header.path}", text)
        return texts

    def write_unit(self, tree: str, unit: ProjectFile, text: str) -> str:
        """Beside the original, for the sake of its includes. Returns the path."""
        suffix = "cu" if unit.language == "cuda" else "cpp"
        path = f"{tree}/{PurePosixPath(unit.path).with_name(f'kprobe_{self.name(unit)}.{suffix}')}"
        self.directory.write(path, text)
        return path

    def name(self, unit: ProjectFile) -> str:
        return f"unit{self.project.units.index(unit)}"

    def for_another_architecture(self, arch: str) -> Rejected:
        named = ", ".join(dict.fromkeys(target.name for target in flags.targets(self.project.cuda_cflags)))
        message = f"it is compiled for {named}, which a GPU of compute capability {arch} cannot run"
        return Rejected("other_architecture", Log(message, [Diagnostic(message)]))

    def key(self, step: BuildStep, *texts: str) -> BuildStep:
        """All of the flags count, so that no build can put its own object where another project looks."""
        project = self.project
        everything = (project.cflags, project.cuda_cflags, [header.path for header in project.headers])
        is_self_contained = not any("kprobe_unit" in text for text in texts)
        return (
            step._replace(key=key_of(self.tools.headers_identity, step, everything, texts))
            if is_self_contained
            else step
        )

    def compiler(self, tree: str, unit: ProjectFile, headers: Headers, options: Sequence[str], *arguments: str) -> str:
        """A g++ command. The precompiled header is used only where the unit would have read all of it first anyway."""
        first = _UMBRELLA.search(code := CppText(unit.text).code)
        precompiled = []
        if headers != STOCK and first and _INCLUDES_ONLY.fullmatch(code, 0, first.start()):
            if (header := self.tools.precompiled(headers, options)) is None:
                raise Unusual("the headers cannot be precompiled")
            precompiled = ["-include", str(header)]
        search = [*self.project.include_flags(tree), *headers.flags, *self.tools.torch_flags]
        return self.tools.compiler(*precompiled, *self.project.definitions, *options, *search, "-xc++", *arguments)

    def nvcc(self, tree: str, arch: str, *arguments: str, headers: Headers = STOCK) -> str:
        """An nvcc command with the stock build's flags."""
        own = flags.for_arch(self.project.cuda_cflags, arch)
        standard = [] if any(flag.startswith("-std=") for flag in own) else [self.tools.toolchain.standard]
        search = [*self.project.include_flags(tree), *headers.flags, *self.tools.torch_flags, *self.cuda_flags]
        # Line numbers change no instruction, and let a sanitizer name the source.
        common = [*self.project.definitions, *search, *NO_HALF_OPERATORS, "--expt-relaxed-constexpr", "-lineinfo"]
        return self.tools.nvcc(*common, *own, *standard, *arguments)

    def stock(self, unit: ProjectFile, arch: str, *arguments: str) -> str:
        """The stock build's command for one unit."""
        path = self.write_unit("stock", unit, unit.text)
        if unit.language == "cuda":
            return self.nvcc("stock", arch, path, *arguments)
        return self.compiler("stock", unit, STOCK, self.project.cflags, *self.cuda_flags, path, *arguments)

    def run(self, steps: Sequence[BuildStep]) -> dict[str, Log]:
        return {name: Log(text) for name, text in self.directory.run(steps).items()}
