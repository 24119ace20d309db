"""What a built extension relies on: vendor libraries, TF32 and Blackwell."""

import re
from collections.abc import Iterable, Sequence

from kprobe.build.project import Project
from kprobe.emulator.text import CppText

# Functions that only make, set up or describe a handle compute nothing.
_HOUSEKEEPING = re.compile(r"cu[a-z]+(Lt)?(Create|Destroy|[GS]et(Stream|MathMode|Version|Status|Error))(_v\d)?\w*")
_LIBRARIES = {
    "cuBLAS": r"cublas[A-Z]|_ZN2at4cuda4blas",
    "cuDNN": r"cudnn[A-Z]",
    "cuFFT": r"cufft[A-Z]",
    "cuRAND": r"curand[A-Z]",
    "cuSOLVER": r"cusolver[A-Z]",
    "cuSPARSE": r"cusparse[A-Z]",
}
_TF32_INSTRUCTION = re.compile(r"^[^/\n]*mma[\w.:]*[.:]tf32\b", re.MULTILINE)
_BLACKWELL = re.compile(r"\b(?:tcgen05|clusterlaunchcontrol)\.|\.(?:f32x2|e2m1|e2m3|e3m2|ue8m0|kind::)")
_TF32_IN_CUBLAS = re.compile(r"\bCUBLAS_(TF32_TENSOR_OP_MATH|COMPUTE_32F_FAST_TF32)\b")
_TF32_IN_WMMA = re.compile(r"\bprecision\s*::\s*tf32\b")


def vendor_libraries(imports: Iterable[str]) -> tuple[str, ...]:
    working = [name for name in imports if not _HOUSEKEEPING.fullmatch(name)]
    return tuple(library for library, prefix in _LIBRARIES.items() if any(re.match(prefix, name) for name in working))


def uses_blackwell(ptx: str) -> bool:
    """Instructions that no GPU before it has."""
    return _BLACKWELL.search(ptx) is not None


def uses_tf32(project: Project, imports: Sequence[str], ptx: str | None) -> bool:
    """Without PTX, as on the emulator, the source has to tell."""
    code = "\n".join(CppText(file.text).code for file in (*project.units, *project.headers))
    in_kernels = _TF32_IN_WMMA.search(code) if ptx is None else "tf32" in ptx and _TF32_INSTRUCTION.search(ptx)
    in_cublas = "cuBLAS" in vendor_libraries(imports) and _TF32_IN_CUBLAS.search(code)
    # cuDNN's convolutions use it unless they are told not to.
    convolves = any(re.match(r"cudnnConvolution(Forward|Backward|BiasActivation)", name) for name in imports)
    return bool(in_kernels or in_cublas or (convolves and "CUDNN_FMA_MATH" not in code))
