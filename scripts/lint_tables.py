"""Add what the installed libraries offer to the checker's tables.

    python scripts/lint_tables.py torch|triton|headers [INCLUDE_FOLDER ...]

The tables only grow, so run it once under each supported version: a name is missing only if all of them lack it.
`headers` needs g++, nvcc and a CUDA build of torch; name the folders of cuBLAS's and cuDNN's headers after it.
"""

import importlib
import inspect
import json
import pkgutil
import re
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

from kprobe.lint.tables import FOLDER, VENDOR_NAME
from kprobe.lint.tables.features import FEATURES

MODULES = {
    "torch": ["torch", "torch.cuda", "torch.nn", "torch.nn.functional", "torch.nn.init"],
    "triton": [
        "triton",
        "triton.language",
        "triton.language.math",
        "triton.language.extra",
        "triton.language.extra.libdevice",
        "triton.language.extra.cuda",
        "triton.language.extra.cuda.libdevice",
    ],
}
STANDARD_HEADERS = """algorithm array assert.h atomic cassert cfloat chrono climits cmath cstddef cstdint cstdio cstdlib
cstring float.h functional iostream limits limits.h map math.h memory mutex numeric optional random sstream stddef.h
stdexcept stdint.h stdio.h stdlib.h string string.h tuple type_traits unordered_map utility vector"""
OTHER_HEADERS = """ATen/ATen.h ATen/cuda/CUDABlas.h ATen/cuda/CUDAEvent.h c10/cuda/CUDAFunctions.h
c10/cuda/CUDAStream.h c10/macros/Macros.h
c10/util/BFloat16.h c10/util/Exception.h c10/util/Half.h c10/util/Optional.h cuda.h cuda_runtime_api.h curand.h
device_launch_parameters.h pybind11/pybind11.h pybind11/stl.h torch/all.h torch/script.h torch/torch.h torch/types.h
thrust/execution_policy.h thrust/functional.h vector_types.h"""
_TOKEN = re.compile(r'"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])\'|[A-Za-z_]\w*|\d[\w.]*|::|\S')
_AFTER_A_NAME = {*"(;[,={}:", "::", "__attribute__"}


def add_library(package: str) -> None:
    table = _load(package)
    for name in MODULES[package]:
        module = importlib.import_module(name)
        submodules = [found.name for found in pkgutil.iter_modules(getattr(module, "__path__", []))]
        _add(table, "members", name, _public([*dir(module), *submodules]))
    library = importlib.import_module(package)
    (_add_torch_classes if package == "torch" else _add_triton_details)(table, library)
    _add(table, "versions", package, [".".join(library.__version__.split(".")[:2])])
    _save(package, table)


def _add_torch_classes(table: dict[str, Any], torch: Any) -> None:
    _add(table, "members", "torch.Tensor()", _public(dir(torch.Tensor)))
    _add(table, "members", "torch.nn.Module()", _public(dir(torch.nn.Module())))


def _add_triton_details(table: dict[str, Any], triton: Any) -> None:
    language = triton.language
    _add(table, "members", "triton.language.tensor()", _public(dir(language.tensor(None, language.float32))))
    for name in _public(dir(language)):
        member = getattr(language, name)
        if isinstance(member, language.dtype):
            _add(table, "members", "triton.language.dtype()", _public(dir(member)))
            _add(table, "dtypes", "triton.language", [name])
        elif callable(member):
            _add_signature(table, f"triton.language.{name}", getattr(member, "fn", member))
    for name in ("Config", "autotune", "heuristics", "jit", "cdiv", "next_power_of_2"):
        member = getattr(triton, name)
        _add_signature(table, f"triton.{name}", getattr(member, "fn", member))
    _add(table, "members", "triton.Config()", _public(dir(triton.Config({}))))
    options = importlib.import_module("triton.backends.nvidia.compiler").CUDAOptions
    _add(table, "options", "launch", options.__dataclass_fields__)


def _add_signature(table: dict[str, Any], name: str, function: Any) -> None:
    try:
        parameters = [p for p in inspect.signature(function).parameters.values() if not p.name.startswith("_")]
    except (TypeError, ValueError):
        return
    if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters):
        _add(table, "signatures", name, ["*"])
    else:
        _add(table, "signatures", name, [",".join(p.name + "?" * (p.default is not p.empty) for p in parameters)])


def add_headers(folders: list[str]) -> None:
    table = _load("headers")
    headers = {feature.header for feature in FEATURES} | {*STANDARD_HEADERS.split(), *OTHER_HEADERS.split()}
    for header in sorted(headers):
        for language in ("cuda", "cpp"):
            if (text := preprocess(header, language, folders)) is None:
                continue
            _add(table, "known", "headers", [header])
            for feature in FEATURES:
                _add(table, language, feature.witness, [header] if provides(text, feature.witness) else [])
            _add(table, "known", "names", (name for name in _global_names(text) if not VENDOR_NAME.match(name)))
    _save("headers", table)


def preprocess(header: str, language: str, folders: Iterable[str] = ()) -> str | None:
    """The header with its macro definitions, as the compiler of that language sees it; none if it cannot."""
    import torch

    root = Path(torch.__file__).parent / "include"
    paths = [root, root / "torch/csrc/api/include", sysconfig.get_path("include"), *folders]
    compiler = ["nvcc", "-x", "cu", "-Xcompiler", "-dD,-P"] if language == "cuda" else ["g++", "-x", "c++", "-dD", "-P"]
    flags = ["-E", "-std=c++20", "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE", *(f"-I{path}" for path in paths)]
    done = subprocess.run([*compiler, *flags, "-"], input=f"#include <{header}>\n", capture_output=True, text=True)
    return done.stdout if done.returncode == 0 else None


def provides(preprocessed: str, witness: str) -> bool:
    return re.search(r"\s+".join(map(re.escape, witness.split(" "))).removeprefix(r"\s+"), preprocessed) is not None


def _global_names(text: str) -> set[str]:
    """Macros, and the names declared outside every bracket but those of `extern "C"` and of enumerations."""
    names = set(re.findall(r"(?m)^#define (\w+)", text))
    hiding: list[bool] = []
    statement: list[str] = []
    for token, following in pairwise(_TOKEN.findall(re.sub(r"(?m)^#.*", "", text))):
        if token in "{(":
            hiding.append(token == "(" or not ("enum" in statement or statement[-1:] in (['"C"'], ['"C++"'])))
        elif token in "})":
            hiding[-1:] = []
        elif not any(hiding) and token.isidentifier() and statement[-1:] != ["::"]:
            in_template = statement.count("<") > statement.count(">")
            names.update([token] if following in _AFTER_A_NAME and len(token) > 1 and not in_template else [])
        statement = [] if token in "{};" else [*statement[-40:], token]
    return names


def _public(names: Iterable[str]) -> list[str]:
    return [name for name in names if not name.startswith("_")]


def _add(table: dict[str, Any], section: str, key: str, words: Iterable[str]) -> None:
    entries = table.setdefault(section, {})
    entries[key] = " ".join(sorted({*entries.get(key, "").split(), *words}))


def _load(name: str) -> dict[str, Any]:
    path = FOLDER / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def _save(name: str, table: dict[str, Any]) -> None:
    (FOLDER / f"{name}.json").write_text(json.dumps(table, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    if sys.argv[1:2] == ["headers"]:
        add_headers(sys.argv[2:])
    elif sys.argv[1:] in (["torch"], ["triton"]):
        add_library(sys.argv[1])
    else:
        sys.exit(__doc__)
