"""Errors that say what this machine lacks, and nothing about the candidate."""

import re

from kprobe.model import runtime_rules as rules
from kprobe.model.evidence import Evidence
from kprobe.model.fault import Fault
from kprobe.model.options import DeviceName
from kprobe.wire.messages import Raised

# By the name that is imported: what to install.
_LAUNCHING_PACKAGES = {
    "cupy": "cupy-cuda12x or cupy-cuda13x, to match the driver",
    "cupy_backends": "cupy-cuda12x or cupy-cuda13x, to match the driver",
    "numba": "numba-cuda",
    "numba_cuda": "numba-cuda",
    "cuda": "cuda-python",
    "cuda.tile": "cuda-tile",
    "pycuda": "pycuda",
    "cutlass": "nvidia-cutlass-dsl",
    "tilelang": "tilelang",
    "tvm": "apache-tvm",
    "tvm_ffi": "apache-tvm-ffi",
    "warp": "warp-lang",
    "flash_attn": "flash-attn",
    "flashinfer": "flashinfer-python",
    "xformers": "xformers",
    "nvidia": "NVIDIA's CUDA wheels",
}
_SAME_NAME = """triton helion einops scipy torchvision transformers torchao vllm bitsandbytes jax mamba_ssm liger_kernel
    transformer_engine sgl_kernel"""
_PACKAGES = {
    **_LAUNCHING_PACKAGES,
    **{name: name for name in _SAME_NAME.split()},
    "apex": "NVIDIA's Apex",
    "cudnn": "nvidia-cudnn-frontend",
    "deep_gemm": "DeepGEMM",
    "fla": "flash-linear-attention",
    "flash_attn_interface": "FlashAttention-3",
    "nvmath": "nvmath-python",
    "pynvml": "nvidia-ml-py",
    "quack": "quack-kernels",
    "triton_kernels": "Triton's triton_kernels",
}
_OLD_LIBRARY = re.compile(r"(lib[\w+]+\.so[.\d]*): version `(?:GLIBC|CXXABI|GCC)\S+ not found")
_CUDA_LIBRARY = r"lib(?:cuda|nv|cublas|cudnn|cufft|curand|cusparse|cusolver)[\w-]*\.so[.\d]*"
_UNLOADABLE = re.compile(
    rf"({_CUDA_LIBRARY})[^\n]*(?:cannot open shared object|not found|No such file|undefined symbol)"
)
_MISMATCHED = re.compile(
    r"driver version is insufficient|unsupported (?:PTX|\.version|toolchain)|UNSUPPORTED_PTX_VERSION|BUILTIN_OPERATION"
    r"|Cuda(?:Support|Runtime)Error|Nvvm\w*Error|DynamicLibNotFound|[Ff]ailed to (?:find|load) (?:CUDA|nvrtc|lib)"
)
_OTHER_ARCHITECTURE = re.compile(
    r"no kernel image is available|NO_BINARY_FOR_GPU|not supported (?:in|on) (?:this architecture|\.target)"
)
_ASKS_FOR_AN_ARCHITECTURE = re.compile(r"(?i)\bsm_?\d{2,3}[af]?\b|compute capability|blackwell|hopper|ampere")
_REMOVED = re.compile(r"[^\n:]*\b(?:ha(?:s|ve) been removed|no longer supported)\b.*")
_SHARED_MEMORY = re.compile(r"out of resource: shared memory, Required: (\d+)")
_MOST_SHARED_BYTES = 227 << 10  # of any GPU


def limit_behind(raised: Raised, device: DeviceName) -> Evidence | None:
    text, line = f"{raised.kind}: {raised.message}", raised.line
    first = text.splitlines()[0]
    if raised.out_of_shared_resources:
        message = "the GPU's memory ran out while others were using it"
        return Evidence(rules.MACHINE_FAULT, message, line=line, may_pass=True)
    if lacking := _OLD_LIBRARY.search(text):
        message = f"the compiler is newer than this machine's {lacking[1]}: set CXX to the system's g++"
        return Evidence(rules.MACHINE_FAULT, message, line=line)
    if missing := _missing_module(raised.missing_module or ""):
        return Evidence(rules.MISSING_PACKAGE, missing, line=line)
    library = _UNLOADABLE.search(text)
    if device == "cpu" and (beyond := _beyond_the_emulator(raised, library[1] if library else None, first)):
        return beyond
    if library:
        message = f"it needs {library[1]}: install that part of CUDA, or add its folder to LD_LIBRARY_PATH"
        return Evidence(rules.MISSING_PACKAGE, message, line=line, notes=(first,))
    if raised.package in _PACKAGES and (_MISMATCHED.search(text) or raised.kind == "ImportError"):
        message = f"`{raised.package}` does not work on this machine: install {_PACKAGES[raised.package]} anew"
        return Evidence(rules.MISSING_PACKAGE, message, line=line, notes=(first,))
    if raised.importing in _PACKAGES:
        message = f"`{raised.importing}` fails as it is imported here: install another version of it"
        return Evidence(rules.MISSING_PACKAGE, message, line=line, notes=(first,))
    if raised.package == "triton" and (removed := _REMOVED.search(text)):
        return Evidence(rules.MISSING_PACKAGE, f"it needs an older Triton: {removed[0].strip()}", line=line)
    if _needs_another_gpu(raised):
        return Evidence(rules.OTHER_ARCHITECTURE, f"it needs another GPU: {first}", line=line)
    return None


def limit_behind_launch(fault: Fault) -> Evidence | None:
    is_for_another = fault.kind == "invalid_launch" and _OTHER_ARCHITECTURE.search(fault.message)
    return Evidence(rules.OTHER_ARCHITECTURE, fault.message) if is_for_another else None


def _beyond_the_emulator(raised: Raised, library: str | None, first_line: str) -> Evidence | None:
    if raised.kind == "NotEmulatedError":
        return Evidence(rules.UNSUPPORTED, raised.message, line=raised.line)
    if library or raised.package in _LAUNCHING_PACKAGES:
        message = f"it uses {library or f'`{raised.package}`'}, which needs a GPU"
    elif raised.kind in ("BackendCompilerFailed", "InductorError"):
        message = "it uses `torch.compile`, which needs a GPU"
    elif raised.needs_real_gpu:
        message = "it makes a call that needs a real GPU"
    else:
        return None
    return Evidence(rules.UNSUPPORTED, message, line=raised.line, notes=(first_line,))


def _missing_module(module: str) -> str | None:
    package = module.partition(".")[0]
    # Parts of Triton that do not exist are far more often made up than too new.
    if module in _PACKAGES or package in _LAUNCHING_PACKAGES:
        package = module if module in _PACKAGES else package
        return f"it imports `{module}`, which is not installed here: install {_PACKAGES[package]}"
    return None


def _needs_another_gpu(raised: Raised) -> bool:
    if wanted := _SHARED_MEMORY.search(raised.message):
        return int(wanted[1]) <= _MOST_SHARED_BYTES
    is_own_check = raised.deliberate and raised.package is None and not raised.from_build
    return bool(
        _OTHER_ARCHITECTURE.search(raised.message)
        or (is_own_check and _ASKS_FOR_AN_ARCHITECTURE.search(raised.message))
    )
