"""The constructs that the emulator lacks, with nvcc and without."""

from kprobe.emulator.text import CppText

_NOWHERE = {
    "cuDNN": r"\bcudnn[A-Z]\w*|\bgetCudnnHandle\b",
    "cuFFT": r"\bcufft[A-Z]\w*",
    "cuRAND": r"\bcurand(?:[A-Z]\w*|_(?!kernel\b)\w+|(?=\s*\())",
    "cuSOLVER": r"\bcusolver[A-Z]\w*",
    "cuSPARSE": r"\bcusparse[A-Z]\w*",
    "PyTorch's own wrappers of cuBLAS": r"\bat::cuda::blas\b",
    "textures": r"\btex[123]D\w*\s*[<(]|\bcuda(?:Texture|Surface)Object_t\b",
    "TensorIterator kernels": r"\bgpu_kernel\w*\s*\(|\bCUDA_tensor_apply\d",
}
_ONLY_AS_PTX = {
    "WMMA": r"\bwmma\s*::",
    "cuBLAS": r"\bcublas[A-Z]\w*|\bgetCurrentCUDABlas\w*",
    "CUB": r"\bcub\s*::|\bnamespace\s+cub\b",
    "CUTLASS": r"\b(?:cutlass|cute)\s*::|\bnamespace\s+(?:cutlass|cute)\b",
    "Thrust": r"\bthrust\s*::|\bnamespace\s+thrust\b",
    "libcu++": r"(?<![\w:])(?:::)?cuda\s*::\s*(?:std|atomic\w*|barrier|pipeline|make_pipeline|memcpy_async|ptx)\b",
    "the driver API": r"\bCUtensorMap\w*|\bcu(?:Launch|Module|Ctx|TensorMap|Mem)[A-Z]\w*",
    "CUDA graphs": r"\bcudaGraph\w+|\bcudaStream(?:Begin|End)Capture\b|\bCUDAGraph\b",
    "NVRTC": r"\bnvrtc[A-Z]\w*",
    "thread block clusters": r"\b__cluster_dims__\b|\bthis_cluster\b|\bcudaLaunchAttribute\w*Cluster\w*",
    "a launch through a void pointer": r"\bcudaLaunchKernelExC\b",
    "tiles of more than one warp": r"\b(?:tiled_partition|thread_block_tile)\s*<\s*(?:64|128|256|512)\b",
    "8-bit and 4-bit floats": r"\b__nv_fp[468]\w+",
    "inline PTX": r'\b(?:asm|__asm__|__asm)\b\s*(?:(?:volatile|__volatile__)\s*)?\((?!\s*""\s*[:)])',
}


def needs_ptx_engine(text: CppText) -> bool:
    """Also where only two passes over the source, one for each side, are sure to give what nvcc's do."""
    return any(any(text.find(pattern)) for pattern in (*_ONLY_AS_PTX.values(), r"\b__CUDA_ARCH"))


def find_unsupported(text: str, *, with_engine: bool = False) -> list[tuple[str, int]]:
    """Each such construct's name and first line, in the order of the lines. An `#include` alone is no use of one.

    A source that has some may still build and run, if they are dead code: this explains a build that failed.
    """
    searchable = CppText(text)
    found = []
    without_nvcc = {} if with_engine else {f"{name} without nvcc": use for name, use in _ONLY_AS_PTX.items()}
    for name, pattern in (_NOWHERE | without_nvcc).items():
        lines = (searchable.line(match.start()) for match in searchable.find(pattern))
        uses = (line for line in lines if "#include" not in text.split("\n")[line - 1].replace(" ", ""))
        if (line := next(uses, None)) is not None:
            found.append((name, line))
    return sorted(found, key=lambda use: use[1])
