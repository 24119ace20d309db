"""Split a CUDA source into a half for nvcc that needs no PyTorch, and a half for g++ that holds no device code.

Every line stays where it was. In the host half, a kernel's body becomes a stub that launches it.
"""

import bisect
import re
from collections.abc import Iterable
from typing import NamedTuple

from kprobe.build.declarations import Declaration, declaration_at, declarations, directives, parameter_names
from kprobe.build.job import Unusual
from kprobe.emulator.kernels import rewrite_launches
from kprobe.emulator.text import CppText

STUB = "kprobe_stub"

_INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)')
_HOST_HEADER = re.compile(
    r"(torch|ATen|c10|THC|pybind11)/.*\.h|ATen/cuda/detail/IndexUtils\.cuh|Python\.h"
    r"|cublas\w*\.h|cudnn\w*\.h|cusparse\.h|cusolver\w*\.h|cufft\.h"
    r"|[iofs]+stream|iomanip|vector|string|(unordered_)?(map|set)|stdexcept|memory|mutex|chrono|random|thread"
)
_DEVICE_HEADER = re.compile(
    r"(cub|thrust|cuda|cute|cutlass|cooperative_groups)/.*|c10/cuda/CUDAMathCompat\.h"
    r"|(?!ATen/cuda/detail/(TensorInfo|IndexUtils))(ATen|c10|THC)/.*\.cuh"
    r"|(mma|cooperative_groups|cuda_pipeline\w*|cuda_awbarrier\w*|curand_kernel|device_\w+|sm_\d+_\w+|math_functions)\.h"
)
_HOST_NAMES = re.compile(
    r"\b(?:torch|at|c10)::(?!Half|BFloat16|\w*TensorAccessor|\w*PtrTraits|acc_type|opmath_type"
    r"|cuda::detail::(?:TensorInfo|IndexToOffset))|\bTensor\b"
    r"|\b(?:py|pybind11)\b|\bstd::(?:vector|string|\w*map|\w*set|mutex|once_flag|\w+_ptr|\w*stream|function|\w+_error)\b"
    r"|\b(?:cublas|cudnn|cufft|cusparse|cusolver)[A-Z]|\bPy(?:Object|MethodDef|ModuleDef)\b"
)
_DEVICE_NAMES = re.compile(
    r"\b__shared__\b|\b(?:cub|wmma|cg|cooperative_groups|cute|cutlass)::|\bnamespace\s+cu(?:b|te)\b"
)
# The halves would disagree about these, or g++ would pass over them in silence.
_UNUSUAL = re.compile(
    r"\b(?:__CUDACC\w*|__NVCC__|__managed__|__COUNTER__|CUDA_API_PER_THREAD_DEFAULT_STREAM)\b"
    r"|^[ \t]*#[ \t]*(?:if|elif).*\b(?:TORCH_|C10_|AT_|__has_include)",
    re.MULTILINE,
)
_TYPE_NAME = re.compile(r"^(?:struct|class|using)\s+(\w+)\s*[{:=]")
_CLUSTERS = re.compile(r"\b__cluster_dims__\b")


class Halves(NamedTuple):
    host: str
    device: str
    has_template_kernels: bool
    includes: frozenset[str]


class Specifiers(NamedTuple):
    """Patterns for `__device__` and `__host__`, and for the macros that stand for them."""

    device: re.Pattern[str]
    host: re.Pattern[str]

    @classmethod
    def of(cls, sources: Iterable[str]) -> "Specifiers":
        macros = [
            found for text in sources for found in CppText(text).find(r"^[ \t]*#[ \t]*define[ \t]+(\w+)([\w \t]+)$")
        ]

        def pattern(*words: str) -> re.Pattern[str]:
            aliases = [macro[1] for macro in macros if not set(words).isdisjoint(macro[2].split())]
            return re.compile(rf"\b(?:{'|'.join([*words, *aliases])})\b")

        return cls(pattern("__device__", "C10_DEVICE", "C10_HOST_DEVICE"), pattern("__host__", "C10_HOST_DEVICE"))


def split(source: str, specifiers: Specifiers, *, as_ptx: bool = False) -> Halves:
    """The PTX engine reads a kernel's cluster from its PTX. CUDA's runtime may want it from the host half."""
    splitter = _Splitter(source, specifiers)
    if unusual := _UNUSUAL.search(splitter.host.code) or (not as_ptx and _CLUSTERS.search(splitter.host.code)):
        raise Unusual(f"the source holds {unusual[0].strip()}")
    includes = splitter.sort_includes()
    for declaration in declarations(splitter.host):
        splitter.sort(declaration)
    splitter.empty_device_functions_in_macros()
    host = CppText(splitter.host.edited())
    rewrite_launches(host)
    launching = host.edited().replace("::kpemu::Launch(", "::kprobe::configure(")
    return Halves(launching, splitter.device.edited(), splitter.has_template_kernels, includes)


class _Splitter:
    def __init__(self, source: str, specifiers: Specifiers) -> None:
        self.host, self.device = CppText(source), CppText(source)
        self.has_template_kernels = False
        self._code = self.host.code
        self._specifiers = specifiers
        self._host_types: set[str] = set()
        self._directives = list(directives(self.host))

    def sort_includes(self) -> frozenset[str]:
        names = set()
        for start, end in self._directives:
            if include := _INCLUDE.match(self.host.source, start, end):
                names.add(include[1])
                if _DEVICE_HEADER.fullmatch(include[1]):
                    self.host.replace(start, end, "")
                elif _HOST_HEADER.fullmatch(include[1]):
                    self.device.replace(start, end, "")
        return frozenset(names)

    def sort(self, declaration: Declaration) -> None:
        start, end, parameters, _ = declaration
        whole, head = self._code[start:end], self._code[start : parameters or end]
        if parameters is not None and (marker := re.search(r"\b__global__\b", head)):
            self.host.replace(start + marker.start(), start + marker.end(), "KPROBE_STUB")
            self._make_stub(declaration, parameters)
            self.has_template_kernels |= re.search(r"\btemplate\b", head) is not None
        elif parameters is not None and self._is_device_only(head):
            self._drop(self.host, declaration)
        elif parameters is not None:
            if not self._specifiers.device.search(head) and not re.search(r"\b(?:constexpr|static_assert)\b", head):
                self._drop(self.device, declaration)
        elif _HOST_NAMES.search(whole) or self._uses_host_type(whole):
            self._drop(self.device, declaration)
            self._host_types.update(_TYPE_NAME.findall(whole))
        elif not self._empty_device_methods(start, end) and _DEVICE_NAMES.search(whole):
            self._drop(self.host, declaration)

    def _uses_host_type(self, code: str) -> bool:
        """Not of a template: were it only a namesake, to lose a specialisation would change a kernel in silence."""
        words = set(re.findall(r"\w+", code))
        return "template" not in words and not words.isdisjoint(self._host_types)

    def empty_device_functions_in_macros(self) -> None:
        for start, end in self._directives:
            done = start
            while marker := self._specifiers.device.search(self._code, done, end):
                function = declaration_at(self.host, marker.start())
                first = max(start, *(self._code.rfind(mark, start, marker.start()) + 1 for mark in ";{}"))
                is_whole = function.body is not None and function.end <= end
                if is_whole and function.body and self._is_device_only(self._code[first : function.parameters]):
                    self.host.replace(function.body, function.end, "{ ::kprobe::device_only(); }")
                done = function.end

    def _drop(self, half: CppText, declaration: Declaration) -> None:
        self._remove(half, declaration.start, declaration.end)

    def _is_device_only(self, head: str) -> bool:
        device, host = self._specifiers
        return bool(device.search(head)) and not host.search(head) and not re.search(r"\bconstexpr\b", head)

    def _make_stub(self, kernel: Declaration, parameters: int) -> None:
        if kernel.body is None:
            return
        addresses = "".join(f"(void*)&{name}, " for name in parameter_names(self.host, parameters))
        launch = f"void* kprobe_arguments[] = {{{addresses}nullptr}}; ::kprobe::launch({STUB}, kprobe_arguments);"
        self._replace_body(kernel.body, kernel.end, f"static ::kprobe::Stub {STUB}; {launch}")

    def _empty_device_methods(self, start: int, end: int) -> bool:
        """A type may be a kernel's argument, so the host half needs it too. Returns whether there were any."""
        done = opening = self._code.find("{", start, end)
        while opening >= 0 and (marker := self._specifiers.device.search(self._code, done, end)):
            first = max(self._code.rfind(mark, start, marker.start()) for mark in ";{}") + 1
            method = declaration_at(self.host, marker.start())
            if method.body is not None and self._is_device_only(self._code[first : method.parameters]):
                self._replace_body(method.body, method.end, "::kprobe::device_only();")
            done = method.end
        return done != opening

    def _replace_body(self, opening: int, end: int, statements: str) -> None:
        self.host.insert(opening + 1, f" {statements} }}")
        self._remove(self.host, opening + 1, end)

    def _remove(self, half: CppText, start: int, end: int) -> None:
        """All but the directives, whose reach goes beyond a declaration."""
        for first, last in self._directives[bisect.bisect(self._directives, (start, 0)) :]:
            if first >= end:
                break
            if not re.compile(r"\s*#\s*pragma\s+(?:unroll|nounroll|omp|GCC)").match(self._code, first):
                half.replace(start, first, "")
                start = last
        half.replace(start, max(start, end), "")
