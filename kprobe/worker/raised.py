"""Turn an exception of the candidate's into plain data."""

import ast
import linecache
import re
import traceback
from collections.abc import Iterator
from pathlib import Path

import torch

from kprobe.model.extension import Line, line_in
from kprobe.model.modules import PLACED_MODULES
from kprobe.wire.messages import Raised
from kprobe.worker.extensions import BuildError
from kprobe.worker.own_folder import denied_path
from kprobe.worker.without_gpu import needs_real_gpu

_MESSAGE_LIMIT = 2000
_DEVICE_ERROR = re.compile(r"CUDA error|cudaError|CUBLAS_STATUS|CUDNN_STATUS|Triton Error|invalid configuration")
_INSTALLED = re.compile(r"(?:/(?:site|dist)-packages/|^(?=\w+/.*\.pyx$))(\w+)")
_WANTED = re.compile(r"Tried to allocate ([\d.]+) ([KMG])iB")


def describe_error(error: BaseException, path: str) -> Raised:
    """Its line is the innermost in the candidate's file at `path`, or in its project's library."""
    frames = [Line(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    library = [Path(place) for places in PLACED_MODULES.places.values() for place in places]
    places = [*frames, *_in_triton_source(error)]
    lines = [each for each in places if each.path == path or any(map(Path(each.path).is_relative_to, library))]
    if isinstance(error, SyntaxError) and error.filename == path and error.lineno:
        lines.append(Line(path, error.lineno))
    message = _message(error)
    own_raise = bool(frames) and frames[-1:] == lines[-1:] and "raise" in linecache.getline(*frames[-1])
    checked = isinstance(error, AssertionError | ValueError | RuntimeError) and not isinstance(error, RecursionError)
    return Raised(
        kind=type(error).__name__,
        message=message,
        line=line_in(*lines[-1]) if lines else None,
        deliberate=(own_raise or checked) and not _DEVICE_ERROR.search(message),
        missing_module=error.name if isinstance(error, ModuleNotFoundError) else None,
        package=_package_of(frames[-1][0]) if frames else None,
        importing=_being_imported(error),
        denied_path=denied_path(error),
        from_build=isinstance(error, BuildError),
        needs_real_gpu=needs_real_gpu(error),
        out_of_shared_resources=isinstance(error, torch.cuda.OutOfMemoryError) and _would_fit_alone(message),
    )


def _in_triton_source(error: BaseException | None) -> Iterator[Line]:
    """Where Triton's front end was, in a kernel and then in the functions that it calls."""
    while error is not None and type(error).__module__ == "triton.compiler.errors":
        for frame, _ in traceback.walk_tb(error.__traceback__):
            generator, node = frame.f_locals.get("self"), frame.f_locals.get("node")
            if type(generator).__name__ == "CodeGenerator" and isinstance(node, ast.stmt | ast.expr):
                yield Line(generator.file_name, generator.begin_line + node.lineno)  # type: ignore[union-attr]
        error = error.__cause__


def _being_imported(error: BaseException) -> str | None:
    """The package whose own top level was running."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__) if frame.f_code.co_name == "<module>"]
    return str(frames[-1].f_globals.get("__name__")).partition(".")[0] if frames else None


def _package_of(file: str) -> str | None:
    found = _INSTALLED.search(file)
    return found[1] if found else None


def _message(error: BaseException) -> str:
    try:
        return str(error).strip()[:_MESSAGE_LIMIT].encode(errors="replace").decode()
    except Exception:
        return ""


def _would_fit_alone(message: str) -> bool:
    if not torch.cuda.is_initialized():
        return False
    match = _WANTED.search(message)
    wanted = float(match[1]) * 1024 ** ("KMG".index(match[2]) + 1) if match else 0
    return bool(wanted < 0.9 * torch.cuda.get_device_properties(0).total_memory)
