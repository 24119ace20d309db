"""The few lines of Python that build a solution, and call it as its definition's reference is called."""

import keyword
import os
import re
from collections.abc import Mapping
from pathlib import PurePosixPath

from kprobe.formats.flashinfer.schema import DefinitionSpec
from kprobe.formats.flashinfer.solution import CompileOptions, SolutionSpec
from kprobe.model.extension import NO_HALF_MACROS

_UNITS = (".cu", ".cpp", ".cc", ".cxx", ".c")
_SOL_CUDA_FLAGS = ["-O3", "--use_fast_math"]
_LIBRARIES = {"-lcuda": re.compile(r"\bcu[A-Z]\w+\s*\("), "-lcublas": re.compile(r"#\s*include\s*[<\"]cublas")}
_USES_CUTLASS = re.compile(r"#\s*include\s*[<\"](?:cutlass|cute)/")
# PyTorch's build defines these, and tvm-ffi's own does not.
_WITH_HALF_OPERATORS = [f"-U{macro}" for macro in NO_HALF_MACROS]
_TORCH = """import os
from torch.utils.cpp_extension import load

HERE = os.path.dirname(__file__)
extension = load("solution", {sources}, extra_include_paths=[HERE, *{folders!r}], {flags})
kprobe_entry = extension.{name}
"""
_TVM_FFI = """import os
from torch.utils.cpp_extension import load
from kprobe.harness import tvm_binding

HERE = os.path.dirname(__file__)
library = load("solution", {sources}, **tvm_binding.build_options([HERE, *{folders!r}], {flags}))
kprobe_entry = tvm_binding.function_in(library, {name!r})
"""


def native_loader(solution: SolutionSpec, texts: Mapping[str, str]) -> str:
    """A module that lies beside the sources, builds them, and binds `kprobe_entry`."""
    paths = [PurePosixPath(path) for path in texts]
    units = [str(path) for path in paths if path.suffix in _UNITS and not (solution.is_sol and path.parent.name)]
    is_torch = solution.spec.binding == "torch" or (solution.is_sol and solution.spec.binding is None)
    options, everything = solution.spec.compile_options, "\n".join(texts.values())
    cuda_flags = [] if options is None else _SOL_CUDA_FLAGS if options.cuda_cflags is None else options.cuda_cflags
    options = options or CompileOptions()
    needed = [flag for flag, use in _LIBRARIES.items() if flag not in options.ld_flags and use.search(everything)]
    flags = {
        "extra_cflags": options.cflags,
        "extra_cuda_cflags": cuda_flags if is_torch else cuda_flags + _WITH_HALF_OPERATORS,
        "extra_ldflags": options.ld_flags + needed,
        "with_cuda": True if solution.spec.language == "cuda" else None,
    }
    cutlass = os.environ.get("CUTLASS_DIR", "/usr/local/cutlass")
    return (_TORCH if is_torch else _TVM_FFI).format(
        sources="[" + ", ".join(f"os.path.join(HERE, {unit!r})" for unit in units) + "]",
        folders=[f"{cutlass}/include", f"{cutlass}/tools/util/include"] if _USES_CUTLASS.search(everything) else [],
        flags=", ".join(f"{name}={value!r}" for name, value in flags.items()),
        name=solution.entry_name,
    )


def python_binding(solution: SolutionSpec) -> str:
    return f"\n\nkprobe_entry = {solution.entry_name}\n"


def entry_function(solution: SolutionSpec, definition: DefinitionSpec | None) -> str:
    """Without a definition it can be linted, but not run."""
    if definition is None:
        return "def kprobe_function(*arguments):\n    return kprobe_entry(*arguments)\n"
    given = [*definition.inputs, *definition.outputs]
    names = [name if _is_free(name) and given.count(name) == 1 else f"kprobe_{at}" for at, name in enumerate(given)]
    inputs, outputs = ", ".join(names[: len(definition.inputs)]), ", ".join(names[len(definition.inputs) :])
    body = f"kprobe_entry({', '.join(names)})\n    return {outputs}"
    body = body if solution.spec.destination_passing_style else f"return kprobe_outputs(kprobe_entry({inputs}))"
    return f"def kprobe_function({', '.join(names)}):\n    {body}\n"


def _is_free(name: str) -> bool:
    return (
        name.isascii()
        and name.isidentifier()
        and not keyword.iskeyword(name)
        and not name.startswith(("kprobe_", "__"))
    )
