"""Emulated device memory is the CPU's, so what C++ tells PyTorch about CUDA is told about the CPU."""

import re
from itertools import takewhile

from kprobe.emulator.text import CppText, rewritten

_RENAMED = {
    r"(?:(?<=\.)|(?<=->))\s*(?:type\s*\(\s*\)\s*\.\s*)?is_cuda(?=\s*\()": "is_cpu",
    r"(?:(?<=\.)|(?<=->))\s*cuda(?=\s*\(\s*\))": "cpu",
    r"\bkCUDA\b": "kCPU",
    r"(?:(?<=DeviceType::)|(?<=DispatchKey::)|(?<=Backend::))CUDA\b": "CPU",
    r"\btorch::cuda::(?=is_available|device_count|synchronize)": "::kpemu::torch_cuda::",
    r"(?<=device\(\)\.)has_index\b": "is_cpu",
    r"\bat::hasCUDA\b": "::kpemu::torch_cuda::is_available",
    r"(?<=pinned_memory\()true\b": "false",
    r"(?:(?<=\.)|(?<=->))\s*pin_memory(?=\s*\(\s*\))": "clone",
    r"\bRestrictPtrTraits\b": "DefaultPtrTraits",
    r"\baoti_torch_get_current_cuda_stream\b": "kpemu_stable_current_stream",
    r"\baoti_torch_device_type_cuda\b": "aoti_torch_device_type_cpu",
}
_CHECK = re.compile(r"(?:CHECK|ASSERT|assert)\w*\s*\([^;{}!]*$")
# For each factory, how many arguments precede its options.
_FACTORIES = {"empty": 1, "zeros": 1, "ones": 1, "rand": 1, "randn": 1, "full": 2}
_DTYPE = r"(?:(?:torch|at|c10)::(?:k(?!CPU|CUDA)\w+|ScalarType::\w+)|\w+\.(?:dtype|scalar_type)\(\))"
_ONLY_A_DTYPE = re.compile(rf"{_DTYPE}|(?:torch|at)::(?:TensorOptions\(\)\.)?dtype\({_DTYPE}\)")
_MOVE = r"(?:\.|->)\s*(?:to|toBackend|cuda|cpu|type_as|pin_memory|pinned_memory)\s*\(|\bcudaHostRegister\b"


def translate_pytorch(source: str) -> str:
    return rewritten(source, _mark_host_tensors, _yield_cpu_operators, _rewrite_cpu_tests, _rename, _rewrite_devices)


def may_move_tensors(source: str) -> bool:
    """Whether it moves tensors between the host and the device, or chooses what to do by where they are."""
    text = CppText(source)
    asks = text.find(r"\bis_(?:cuda|cpu)\b|\bkCPU\b|\bDeviceType::CPU\b")
    return any(text.find(_MOVE)) or not all(_is_demanded(text, match.start()) for match in asks)


def _is_demanded(text: CppText, offset: int) -> bool:
    return _CHECK.search(text.code[max(0, offset - 200) : offset + 1]) is not None


def _rename(text: CppText) -> None:
    text.rename(_RENAMED)


def _mark_host_tensors(text: CppText) -> None:
    """A factory that is given no device makes its tensor on the host."""
    for match in text.find(rf"(?<![\w:])(?:torch|at)::({'|'.join(_FACTORIES)})\s*\("):
        if (end := text.closing(match.end() - 1)) is None:
            continue
        commas = [at for at in takewhile(end.__gt__, text.outside_brackets(match.end())) if text.code[at] == ","]
        options = commas[_FACTORIES[match[1]] - 1 :]
        is_in_macro = text.directive_end(match.start()) is not None or "..." in text.code[match.end() : end]
        if not is_in_macro and (not options or _ONLY_A_DTYPE.fullmatch(text.code[options[0] + 1 : end].strip())):
            text.insert(match.start(), "::kpemu::in_host_memory(")
            text.insert(end + 1, ")")


def _yield_cpu_operators(text: CppText) -> None:
    """An operator's CPU kernel becomes its fallback, so that its CUDA kernel takes the CPU's place if it has one."""
    for match in text.find(r"TORCH_LIBRARY_IMPL\s*\(\s*\w+\s*,\s*(CPU)\b"):
        text.replace(*match.span(1), "CompositeExplicitAutograd")
    for match in text.find(r'(?:\.impl\s*\(\s*" *"\s*,|\bdispatch\s*\()\s*((?:\w+::)*(?:kCPU|DispatchKey::CPU))\s*,'):
        text.replace(*match.span(1), "c10::DispatchKey::CompositeExplicitAutograd")


def _rewrite_devices(text: CppText) -> None:
    for match in text.find(r"TORCH_LIBRARY_IMPL\s*\(\s*\w+\s*,\s*(CUDA)\b"):
        text.replace(*match.span(1), "CPU")
    for match in text.find(r'\b(?:[dD]evice(?:\s+\w+)?|to)\s*[({]\s*(" *")'):
        if re.fullmatch(r'"cuda(:\d+)?"', text.source[slice(*match.span(1))]):
            text.replace(*match.span(1), '"cpu"')
    # A CPU tensor's index is -1, which would not do for a table with an entry for each device.
    for match in text.find(r"(?:\.|->)(?:get_device\(\)|device\(\)\.index\(\))"):
        text.insert(match.end(), " * 0")
    # Nor would it equal a device that has one. These types have been renamed by now.
    for match in text.find(r"[=!]=\s*(?:\w+::)*Device\s*(\()\s*(?:\w+::)*k?CPU\s*,"):
        if end := text.closing(match.start(1)):
            text.insert(match.end(), "-1 + 0 * (")
            text.insert(end, ")")
    for match in text.find(r"\b(?:torch|at)::from_blob\s*\("):
        if end := text.closing(match.end() - 1):
            text.insert(match.start(), "::kpemu::in_device_memory(")
            text.insert(end + 1, ")")


def _rewrite_cpu_tests(text: CppText) -> None:
    """A branch for CPU tensors is not taken, but a demand for one is met: every tensor serves as both."""
    for match in text.find(r"(?<=[.>])is_cpu(?=\s*\()|(?P<comparison>[=!]=\s*(?:\w+::)*)kCPU\b"):
        if not _is_demanded(text, match.start()):
            text.replace(*match.span(), f"{match['comparison']}kMeta" if match["comparison"] else "is_meta")
