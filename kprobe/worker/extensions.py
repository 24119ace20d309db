"""Replaces `load_inline` and `load`: the call becomes a request to the builder, and what comes back is loaded."""

import functools
import importlib.util
import inspect
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import torch
from torch.utils import cpp_extension

from kprobe.model.extension import (
    ARCH_LIST,
    BuildFailure,
    BuildOutcome,
    BuildRequest,
    Built,
    Diagnostic,
    Source,
    with_special_targets,
)
from kprobe.model.suffixes import LANGUAGES
from kprobe.model.text import decode, with_newlines

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>)', re.MULTILINE)
_INCLUDE_FLAG = re.compile(r"(?:^|\s)(?:-I|-isystem|--include-path=?)\s*([^\s\"']+)")
_MOST_HEADERS = 4000


class BuildError(RuntimeError):
    def __init__(self, name: str, failure: BuildFailure) -> None:
        super().__init__(f"Error building extension '{name}': {failure.diagnostics[0].message}")
        self.failure = failure


def intercept(
    build: Callable[[BuildRequest], BuildOutcome],
    before_load: Callable[[Built], None],
    foresee: Callable[[BuildRequest], None] = lambda _: None,
) -> None:
    """Each replacement has an attribute `foresee`, which takes the same arguments and only announces the build."""
    loaded: dict[str, Any] = {}

    def replace(name: str, to_request: Callable[[Mapping[str, Any]], BuildRequest]) -> None:
        stock = inspect.unwrap(getattr(cpp_extension, name))

        @functools.wraps(stock)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            request = to_request(_bind(stock, args, kwargs))
            outcome = build(request)
            if isinstance(outcome, BuildFailure):
                raise BuildError(request.name, outcome)
            if outcome.library not in loaded:
                before_load(outcome)
                loaded[outcome.library] = _load(request, outcome)
            return loaded[outcome.library]

        vars(replacement)["foresee"] = lambda *args, **kwargs: foresee(to_request(_bind(stock, args, kwargs)))
        setattr(cpp_extension, name, replacement)

    replace("load_inline", inline_request)
    replace("load", _files_request)


def _bind(stock: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    try:
        call = inspect.signature(stock).bind(*args, **kwargs)
    except TypeError:
        # Python refuses this call before the function starts, and in its own words.
        stock(*args, **kwargs)
        raise
    call.apply_defaults()
    if call.arguments.get("is_standalone") and call.arguments["is_python_module"]:
        raise ValueError("`is_python_module` and `is_standalone` are mutually exclusive.")
    if any(call.arguments.get(name) for name in ("is_standalone", "sycl_sources", "with_sycl")):
        refusal = Diagnostic("kprobe builds neither standalone programs nor SYCL")
        raise BuildError(call.arguments["name"], BuildFailure("unsupported", (refusal,)))
    return call.arguments


def inline_request(call: Mapping[str, Any]) -> BuildRequest:
    cpp, cuda = call["cpp_sources"], call["cuda_sources"] or []
    sources = [*_inline_sources("cpp", cpp, call), *_inline_sources("cuda", cuda, call)]
    functions = [call["functions"]] if isinstance(call["functions"], str) else call["functions"]
    if isinstance(functions, list):
        functions = {name: name for name in functions}
    elif functions is not None and not isinstance(functions, dict):
        raise ValueError(f"Expected 'functions' to be a list or dict, but was {type(functions)}")
    return _request(
        call,
        sources,
        functions=None if functions is None else {str(name): str(doc) for name, doc in functions.items()},
        with_pytorch_error_handling=bool(call["with_pytorch_error_handling"]),
        no_implicit_headers=bool(call.get("no_implicit_headers")),
    )


def _inline_sources(language: Literal["cpp", "cuda"], given: Any, call: Mapping[str, Any]) -> list[Source]:
    texts = [given] if isinstance(given, str) else given
    # The stock function inserts its headers, and joins the result.
    if not call.get("no_implicit_headers") and not hasattr(texts, "insert"):
        raise AttributeError(f"'{type(texts).__name__}' object has no attribute 'insert'")
    "\n".join(texts).encode()
    return [Source(language, str(text)) for text in texts]


def _files_request(call: Mapping[str, Any]) -> BuildRequest:
    paths = [call["sources"]] if isinstance(call["sources"], str) else call["sources"]
    sources = [_read("cuda" if LANGUAGES.get(Path(path).suffix) == "cuda" else "cpp", path) for path in paths]
    if not sources:
        raise AssertionError("At least one source is required to build a library")
    return _request(call, sources, inline=False)


def _read(language: Literal["cpp", "cuda", "header"], path: str | Path) -> Source:
    text = with_newlines(decode(Path(path).read_bytes(), "replace"))
    return Source(language, text, os.path.abspath(path))  # noqa: PTH100


def _request(call: Mapping[str, Any], sources: list[Source], **fields: Any) -> BuildRequest:
    cflags, cuda_cflags, ldflags, folders = (
        tuple(flag.strip() for flag in call[f"extra_{kind}"] or ())
        for kind in ("cflags", "cuda_cflags", "ldflags", "include_paths")
    )
    folders = tuple(map(os.path.abspath, folders))
    searched = [*folders, *filter(os.path.isabs, _INCLUDE_FLAG.findall(" ".join(cflags + cuda_cflags)))]
    if fields.get("inline", True) and call["build_directory"]:
        # The stock function writes its sources there, so their includes are found there.
        searched.insert(0, os.path.abspath(call["build_directory"]))  # noqa: PTH100
    headers = list(_local_headers(sources, searched))
    return BuildRequest(
        name=str(call["name"]),
        sources=(*sources, *headers),
        extra_cflags=cflags,
        extra_cuda_cflags=with_special_targets(cuda_cflags, os.environ.get(ARCH_LIST, "")),
        extra_ldflags=ldflags,
        extra_include_paths=tuple(searched) if headers else folders,
        with_cuda=None if call["with_cuda"] is None else bool(call["with_cuda"]),
        is_python_module=bool(call["is_python_module"]),
        **fields,
    )


def _local_headers(sources: list[Source], folders: list[str]) -> Iterator[Source]:
    """The files that the sources include, but for those of PyTorch, tvm-ffi and CUDA."""
    installed = (Path(torch.__file__).parent, Path(torch.__file__).parent.with_name("tvm_ffi"), Path("/usr/include"))
    folders = [
        folder
        for folder in folders
        if not any(map(Path(folder).is_relative_to, installed)) and not os.path.isfile(f"{folder}/cuda_runtime.h")  # noqa: PTH113
    ]
    seen: set[str] = set()
    waiting = list(sources)
    while waiting and len(seen) < _MOST_HEADERS:
        source = waiting.pop()
        for quoted, angled in _INCLUDE.findall(source.text):
            beside = [str(Path(source.path).parent)] if quoted and source.path else []
            places = (os.path.normpath(Path(folder, quoted or angled)) for folder in [*beside, *folders])
            if (path := next(filter(os.path.isfile, places), None)) and path not in seen:
                seen.add(path)
                waiting.append(_read("header", path))
                yield waiting[-1]


def _load(request: BuildRequest, built: Built) -> Any:
    if not request.is_python_module:
        torch.ops.load_library(built.library)
        return built.library
    # pybind11 remembers modules by name, and many extensions share one.
    unique_name = f"kprobe_{Path(built.library).parent.name}.{built.module_name}"
    spec = importlib.util.spec_from_file_location(unique_name, built.library)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.__name__ = request.name
    return module
