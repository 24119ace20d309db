"""A request, checked and laid out as the files that the stock build would compile."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import Literal

from msgspec import Struct

from kprobe.build import flags
from kprobe.build.flags import Refused
from kprobe.model.extension import BuildRequest, Source

BINDINGS = "kprobe_bindings"
"""The name in diagnostics of the module definition that `functions` stands for."""

_ANY_NAME = "kprobe_extension"
_MOST_CHARACTERS = 64 << 20
_MOST_UNITS = 64
_IMPLICIT = {"cpp": ["torch/extension.h"], "cuda": ["torch/types.h", "cuda.h", "cuda_runtime.h"]}
_USUAL_MODULE = re.compile(r"PYBIND11_MODULE\s*\(\s*TORCH_EXTENSION_NAME\s*,")
_NEEDS_NAME = re.compile(r"TORCH_EXTENSION_NAME|PYBIND11_MODULE|PyInit_")


class ProjectFile(Struct, frozen=True):
    language: Literal["cpp", "cuda", "header"]
    path: str
    """Relative to the root of the project."""
    text: str


class Project(Struct, frozen=True):
    """Holds nothing that leaves the library as it is, such as the folder that it came from: it is the cache's key."""

    module_name: str
    is_python_module: bool
    with_cuda: bool
    units: tuple[ProjectFile, ...]
    headers: tuple[ProjectFile, ...]
    include_dirs: tuple[str, ...]
    """Relative ones lie in the project."""
    cflags: tuple[str, ...]
    cuda_cflags: tuple[str, ...]
    ldflags: tuple[str, ...]

    def include_flags(self, root: str) -> list[str]:
        return [f"-I{PurePosixPath(root, folder)}" for folder in self.include_dirs]

    @property
    def definitions(self) -> list[str]:
        return [f"-DTORCH_EXTENSION_NAME={self.module_name}", "-DTORCH_API_INCLUDE_EXTENSION_H"]


def lay_out(request: BuildRequest, system_paths: Sequence[str]) -> Project:
    """Include folders under `system_paths` are used in place. Of any other, only what the request holds exists."""
    _check(request)
    cflags = flags.parse(request.extra_cflags)
    cuda_cflags = flags.parse(request.extra_cuda_cflags, nvcc=True)
    folders = [*request.extra_include_paths, *filter(None, map(flags.include_path, (*cflags, *cuda_cflags)))]
    folders = list(filter(_is_plain_path, (os.path.normpath(folder.strip()) for folder in folders)))
    held = {PurePosixPath(source.path).parent for source in request.sources if source.path}
    own_folders = [folder for folder in folders if any(place.is_relative_to(folder) for place in held)]
    relative = _relative_to_root([*map(str, held), *own_folders])
    units = _inline_units(request) if request.inline else _file_units(request, relative)
    headers = [
        ProjectFile("header", relative(s.path), _marked(s))
        for s in request.sources
        if s.language == "header" and s.path
    ]
    return Project(
        module_name=request.name if _needs_own_name(request) else _ANY_NAME,
        is_python_module=request.is_python_module,
        with_cuda=any(unit.language == "cuda" for unit in units) if request.with_cuda is None else request.with_cuda,
        units=tuple(units),
        headers=tuple(headers),
        include_dirs=tuple(
            relative(folder) if folder in own_folders else folder
            for folder in dict.fromkeys(folders)
            if folder in own_folders or _lies_under(folder, system_paths)
        ),
        cflags=tuple(flag for flag in cflags if not flags.include_path(flag)),
        cuda_cflags=tuple(flag for flag in cuda_cflags if not flags.include_path(flag)),
        ldflags=flags.parse(request.extra_ldflags),
    )


def _check(request: BuildRequest) -> None:
    if not re.fullmatch(r"[\w.+ -]{1,200}", request.name):
        raise Refused(f"the extension's name {request.name[:200]!r} is not a plain name")
    if sum(len(source.text) for source in request.sources) > _MOST_CHARACTERS:
        raise Refused(f"the sources are larger than {_MOST_CHARACTERS >> 20} MiB")
    if not request.inline and sum(source.language != "header" for source in request.sources) > _MOST_UNITS:
        raise Refused(f"the extension has more than {_MOST_UNITS} source files")
    for source in request.sources:
        needs_path = source.language == "header" or not request.inline
        if needs_path and not _is_plain_path(source.path or ""):
            raise Refused(f"the source's path {source.path!r} is not a plain absolute path")
        if source.path and not needs_path:
            raise Refused("an inline source has no path")


def _is_plain_path(path: str) -> bool:
    """nvcc hands paths to a shell, in double quotes."""
    return path.isprintable() and bool(re.fullmatch(r'(/[^/$`"\\]+)+', path)) and os.path.normpath(path) == path


def _relative_to_root(folders: list[str]) -> Callable[[str], str]:
    # The common folder keeps its name, for the sake of `#include "../kernels/a.h"` in kernels/b.cu.
    root = PurePosixPath(os.path.commonpath(folders or ["/"])).parent
    return lambda path: os.path.relpath(path, root)


def _lies_under(folder: str, roots: Sequence[str]) -> bool:
    return any(map(PurePosixPath(os.path.realpath(folder)).is_relative_to, roots))


def _needs_own_name(request: BuildRequest) -> bool:
    """The name is left out where it can be, so that a renamed extension is found in the cache."""
    texts = [*(source.text for source in request.sources), *request.extra_cflags, *request.extra_cuda_cflags]
    return not request.name.isidentifier() or any(_NEEDS_NAME.search(_USUAL_MODULE.sub("", text)) for text in texts)


def _marked(source: Source) -> str:
    text = source.text.removeprefix("\N{BYTE ORDER MARK}") if source.path else source.text
    return f'#line 1 "{source.unit}"\n{text}\n'


def _file_units(request: BuildRequest, relative: Callable[[str], str]) -> list[ProjectFile]:
    sources = [source for source in request.sources if source.language != "header"]
    return [ProjectFile(source.language, relative(source.path or ""), _marked(source)) for source in sources]


def _inline_units(request: BuildRequest) -> list[ProjectFile]:
    def joined(language: str) -> str:
        implicit = [] if request.no_implicit_headers else _IMPLICIT[language]
        sources = [source for source in request.sources if source.language == language]
        return "".join([*(f"#include <{header}>\n" for header in implicit), *map(_marked, sources)])

    units = [ProjectFile("cpp", "inline/main.cpp", joined("cpp") + _bindings(request))]
    if any(source.language == "cuda" for source in request.sources):
        units.insert(0, ProjectFile("cuda", "inline/cuda.cu", joined("cuda")))
    return units


def _bindings(request: BuildRequest) -> str:
    if request.functions is None:
        return ""
    target = "torch::wrap_pybind_function({})" if request.with_pytorch_error_handling else "{}"
    lines = [f'm.def("{name}", {target.format(name)}, "{doc}");' for name, doc in request.functions.items()]
    return "\n".join([f'#line 1 "{BINDINGS}"', "PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {", *lines, "}\n"])
