"""CUDA C++ to plain C++, line for line."""

import re

from kprobe.emulator.kernels import rewrite_kernels, rewrite_launches
from kprobe.emulator.shared_memory import rewrite_shared
from kprobe.emulator.text import CppText

# Emulated device memory is the CPU's, so what PyTorch is told about CUDA is told about the CPU.
_RENAMED = {
    r"(?:(?<=\.)|(?<=->))\s*(?:type\s*\(\s*\)\s*\.\s*)?is_cuda(?=\s*\()": "is_cpu",
    r"(?:(?<=\.)|(?<=->))\s*cuda(?=\s*\(\s*\))": "cpu",
    r"\bkCUDA\b": "kCPU",
    r"(?:(?<=DeviceType::)|(?<=DispatchKey::)|(?<=Backend::))CUDA\b": "CPU",
    r"\btorch::cuda::(?=is_available|device_count|synchronize)": "::kpemu::torch_cuda::",
    r"\bRestrictPtrTraits\b": "DefaultPtrTraits",
    r"(?<![\w.>:])malloc(?=\s*\()": "kpemu_malloc",
    r"(?<![\w.>:])(?<!void )free(?=\s*\()": "kpemu_free",
    # These would derail PyTorch's and the C++ library's headers if they were macros.
    r"\b__CUDA_ARCH__\b": "KPEMU_CUDA_ARCH",
    r"\b__CUDACC__\b": "KPEMU_CUDACC",
    r"(?<!\(\()\b__noinline__\b": "",
}
_ABSENT_LIBRARY = re.compile(r"[<\"](?:cub|thrust)/|<cuda/")
_CHECK = re.compile(r"(?:CHECK|ASSERT|assert)\w*\s*\([^;{}!]*$")


def translate(text: str) -> str:
    """Works on any part of a source that holds whole declarations. What it does not understand, it leaves alone."""
    for rewrite in (
        _rewrite_includes,
        _rewrite_cpu_tests,
        _rename,
        _rewrite_device_names,
        _rewrite_assembly,
        rewrite_shared,
        rewrite_launches,
        rewrite_kernels,
    ):
        editable = CppText(text)
        rewrite(editable)
        text = editable.edited()
    return text


def _rewrite_includes(text: CppText) -> None:
    """To include a library without using it does no harm."""
    for match in text.find(r'^[ \t]*#[ \t]*include[ \t]*(<[^>\n]*>|" *")'):
        if _ABSENT_LIBRARY.match(text.source, match.start(1)):
            text.replace(*match.span(1), "<kpemu/absent_library.h>")


def _rename(text: CppText) -> None:
    for pattern, replacement in _RENAMED.items():
        for match in text.find(pattern):
            text.replace(*match.span(), replacement)


def _rewrite_device_names(text: CppText) -> None:
    for match in text.find(r"\bTORCH_LIBRARY_IMPL\s*\(\s*\w+\s*,\s*(CUDA)\b"):
        text.replace(*match.span(1), "CPU")
    for match in text.find(r'\b(?:[dD]evice(?:\s+\w+)?|to)\s*[({]\s*(" *")'):
        if re.fullmatch(r'"cuda(:\d+)?"', text.source[slice(*match.span(1))]):
            text.replace(*match.span(1), '"cpu"')
    # A CPU tensor's index is -1, which would not do for a table with an entry for each device.
    for match in text.find(r"(?:\.|->)(?:get_device\(\)|device\(\)\.index\(\))"):
        text.insert(match.end(), " * 0")
    for match in text.find(r"\b(?:torch|at)::from_blob\s*\("):
        if end := text.closing(match.end() - 1):
            text.insert(match.start(), "::kpemu::in_device_memory(")
            text.insert(end + 1, ")")


def _rewrite_cpu_tests(text: CppText) -> None:
    """A branch for CPU tensors is not taken, but a demand for one is met: every tensor serves as both."""
    for match in text.find(r"(?<=[.>])is_cpu(?=\s*\()|(?P<comparison>[=!]=\s*(?:\w+::)*)kCPU\b"):
        is_demand = _CHECK.search(text.code[max(0, match.start() - 200) : match.start() + 1])
        if not is_demand:
            text.replace(*match.span(), f"{match['comparison']}kMeta" if match["comparison"] else "is_meta")


def _rewrite_assembly(text: CppText) -> None:
    """PTX that is never reached does no harm."""
    for match in text.find(r"\b(?:asm|__asm__|__asm)\b\s*(?:(?:volatile|__volatile__)\s*)?\("):
        end = text.closing(match.end() - 1)
        if end is None:
            continue
        is_empty = re.match(r'\s*""\s*[:)]', text.code[match.end() : end + 1])
        call = "::kpemu::compiler_barrier()" if is_empty else '::kpemu::unsupported("inline PTX")'
        text.replace(match.start(), end + 1, call)
