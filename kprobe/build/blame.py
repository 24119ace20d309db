"""Whose fault a compiler's error is."""

import re

from kprobe.build.diagnostics import Log
from kprobe.model.extension import Blame

_VENDOR = r"(?:cublas|cudnn|cufft|curand|cusolver|cusparse|cutlass|cute/|nccl|nvrtc|nvToolsExt|nvml|cudss)"
_NOT_INSTALLED = re.compile(
    rf'^(?:{_VENDOR}\S*: No such file|cannot open source file "{_VENDOR}|cannot find -l(?:{_VENDOR}|cuda\b))'
    r"|: Permission denied|unsupported GNU version"
)
_ONLY_IN_TORCH_FOR_CUDA = re.compile(r"THCAtomics|THCDeviceUtils|CUDAConfig|cuda_cmake_macros|CUDAScaledBlas")
_ERROR_IN_TORCH_FOR_CUDA = re.compile(r"^/\S*/(?:ATen|c10)/\S*cuda\S* (?:fatal )?error", re.MULTILINE)
_VENDOR_NAME = re.compile(rf"(?i:\b{_VENDOR})")
_FOR_ANOTHER_GPU = re.compile(r"\.target|Unsupported gpu architecture|requires sm_")
_MENTIONS_LIBRARY = re.compile(
    r"incomplete type|forward declaration|redefinition|ambiguous|deleted function"
    r"|'(?:const )?(?:std|torch|at|c10|py|pybind11)\b"
    r"|was not declared|has not been declared|does not name a type|expected constructor|kprobe"
)
_DEVICE_FUNCTION = re.compile(r"'(?:atomic[A-Z]\w*|__(?:sync|shfl|ballot|ldg)\w*|__\w+_as_\w+|(?:thread|block)Idx)'")
_UNKNOWN_NAME = re.compile(r"not (?:been )?declared|not a member|does not name|No such file")
_LOOKS_LIKE_CUDA = re.compile(
    r"""(?:^|[\s'"<(:/])(?:(?i:cu)[a-zA-Z]|__(?!cxx11|gnu_cxx)\w|nv[a-z_]|(?:thrust|wmma|cg|cooperative_groups|kpemu|THC\w*)\b|C10_CUDA
        |AT_CUDA|atomic[A-Z]|gpuAtomic|tex\dD|surf\dD|make_\w+\d\b|h2?(?:exp|log|sqrt|rsqrt|rcp|sin|cos|tanh)
        |half2?\b|mma\.h|(?:ATen|c10)/|device_\w+\.h|sm_\d\d_)""",
    re.VERBOSE,
)


def may_need_more_headers(log: Log) -> bool:
    """Whether the first error could come of the headers that the fast route leaves out."""
    first = log.errors[0]
    in_library = first.place is None or "required from" in log.text
    if _DEVICE_FUNCTION.search(first.message):
        return False
    return not log.undeclared_binding and (in_library or _MENTIONS_LIBRARY.search(first.message) is not None)


def blame_on_gpu(log: Log) -> Blame:
    """For an error of the stock build."""
    message = log.errors[0].message
    if _NOT_INSTALLED.search(message):
        return "not_installed"
    return "other_architecture" if _FOR_ANOTHER_GPU.search(message) else "candidate"


def holds_on_any_gpu_machine(log: Log) -> bool:
    """For an error of nvcc's on a machine that may lack the vendor libraries, and does not know the GPU."""
    doubts = (_NOT_INSTALLED, _FOR_ANOTHER_GPU, _VENDOR_NAME, _ONLY_IN_TORCH_FOR_CUDA)
    first = log.errors[0]
    in_a_library = _ERROR_IN_TORCH_FOR_CUDA.search(log.text) or (
        first.place is None and log.first_error_text[:1] == "/"
    )
    return not in_a_library and not any(doubt.search(first.message) for doubt in doubts)


def looks_like_cuda(log: Log) -> bool:
    """Whether the first error names something that a real CUDA installation might provide."""
    message = log.errors[0].message.partition("; did you mean")[0]
    return _LOOKS_LIKE_CUDA.search(message) is not None or ": Permission denied" in message


def lacks_cuda_name(log: Log) -> bool:
    return _UNKNOWN_NAME.search(log.errors[0].message) is not None and looks_like_cuda(log)


def mixes_bindings(log: Log) -> bool:
    """Whether a unit with kprobe's stand-in for pybind11 shares one of its types with a unit that has the real one."""
    return "pybind11::" in log.errors[0].message
