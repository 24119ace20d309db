"""A project's CUDA units, split, with the headers that each half takes for granted."""

import re
from collections.abc import Sequence

from kprobe.build.directory import BuildStep
from kprobe.build.job import BuildJob, umbrella
from kprobe.build.project import ProjectFile
from kprobe.build.split import Halves, Specifiers, split
from kprobe.build.tools import NATIVE

# The names that call for a header. It is added only if the stock build would have read it too.
_REDUCED_FLOATS = {
    "cuda_fp16.h": r"half|\b__h[a-z]|\bh2?(?:exp|log|sqrt|rsqrt|rcp|sin|cos|tanh)",
    "cuda_bf16.h": r"bfloat16",
    "cuda_fp8.h": r"\b__nv_fp8",
}
_DEVICE_HEADERS = {
    "cstdint": r"int\w*_t\b|INT\d+_M|SIZE_MAX",
    "cfloat": r"\b(?:FLT|DBL)_",
    "cuda.h": r"\bCU[a-z]|\bcuuint|\bCUDA_VERSION\b",
    "limits": r"\bnumeric_limits\b",
    "type_traits": r"\bstd::",
    "utility": r"\bstd::(?:swap|move|forward|pair|\w+_sequence)\b",
    "algorithm": r"\bstd::(?:min|max|clamp)\b|\bnamespace\s+std\b",
    "array": r"\bstd::array\b",
    "tuple": r"\bstd::(?:tuple|tie)\b",
    **_REDUCED_FLOATS,
    "c10/macros/Macros.h": r"\bC10_(?:\w*DEVICE|HOST|WARP|LAUNCH|RESTRICT|\w*LIKELY|ALWAYS)|\bCUDA_KERNEL_ASSERT",
    "c10/util/Half.h": r"(?<!Type)::Half\b",
    "c10/util/BFloat16.h": r"(?<!Type)::BFloat16\b",
    "c10/util/BFloat16-math.h": r"(?<!Type)::(?:Half|BFloat16)\b",
    "c10/util/complex.h": r"\bc10::complex\b",
    "ATen/core/TensorAccessor.h": r"TensorAccessor",
    "ATen/AccumulateType.h": r"\bacc_type\b|\bAccumulateType",
    "ATen/OpMathType.h": r"\bopmath_type\b|\bOpMathType\b",
    "ATen/cuda/detail/TensorInfo.cuh": r"\bTensorInfo\b",
    "ATen/cuda/detail/KernelUtils.h": r"\bCUDA_KERNEL_LOOP",
}
# Lines of `KIND NAME` for the kernels and variables in PTX.
_LIST_SYMBOLS = (
    r"sed -nE 's/ *(=.*|[[(;].*)?$//; s/^(\.visible |\.weak )?\.(entry|global|const) (.* )?([^ ]+)$/\2 \4/p'"
)


class SplitProject:
    """Raises `Unusual` if it cannot be split."""

    def __init__(self, job: BuildJob, *, as_ptx: bool = False) -> None:
        self._job = job
        self.units = [unit for unit in job.project.units if unit.language == "cuda"]
        texts = [file.text for file in (*self.units, *job.project.headers)]
        specifiers = Specifiers.of(texts)
        self._halves = {text: split(text, specifiers, as_ptx=as_ptx) for text in texts}
        self._headers = [self._halves[header.text] for header in job.project.headers]
        self.host_headers = job.write_headers("host", lambda text: self._halves[text].host)
        self._device_headers = job.write_headers("device", lambda text: self._halves[text].device)

    def has_template_kernels(self, unit: ProjectFile) -> bool:
        return any(halves.has_template_kernels for halves in self._parts(unit))

    def host_text(self, unit: ProjectFile) -> str:
        code = "".join(halves.host for halves in self._parts(unit))
        includes = self._includes(unit, _REDUCED_FLOATS, code)
        return f'#include "{NATIVE}/gpu/host.h"\n{includes}{self._halves[unit.text].host}'

    def device_step(self, unit: ProjectFile, arch: str, instances: Sequence[str] = ()) -> BuildStep:
        """Makes the device image, its PTX, and its symbols: mangled, and demangled. `instances` are expressions."""
        job = self._job
        uses = "".join(f"void* kprobe_instance{index} = (void*){use};\n" for index, use in enumerate(instances))
        includes = self._includes(unit, _DEVICE_HEADERS, "".join(halves.device for halves in self._parts(unit)) + uses)
        device = self._halves[unit.text].device
        text = f'{includes}#include "{NATIVE}/gpu/device.h"\n{device}#line 1 "kprobe_instances"\n{uses}'
        image, ptx, symbols, names = (
            f"{job.name(unit)}.{kind}" for kind in ("fatbin", "ptx", "entries", "entry_names")
        )
        path = job.write_unit("device", unit, text)
        compiling = keeping_ptx(job.nvcc("device", arch, "-fatbin", path, "-o", image), ptx)
        listing = f"{_LIST_SYMBOLS} {ptx} >{symbols} && c++filt <{symbols} >{names}"
        return job.key(
            BuildStep((image, ptx, symbols, names), f"{compiling} && {listing}"), text, *self._device_headers
        )

    def _parts(self, unit: ProjectFile) -> list[Halves]:
        return [self._halves[unit.text], *self._headers]

    def _includes(self, unit: ProjectFile, table: dict[str, str], code: str) -> str:
        named = {name for halves in self._parts(unit) for name in halves.includes}
        umbrellas = {umbrella(file) for file in (unit, *self._job.project.headers)}
        behind = "".join(self._job.tools.headers_behind(name) for name in umbrellas if name)
        wanted = (header for header, names in table.items() if re.search(names, code))
        return "".join(f"#include <{header}>\n" for header in wanted if f"/{header} " in behind or header in named)


def keeping_ptx(nvcc_command: str, ptx: str) -> str:
    kept = f"{ptx}.kept"
    return f"mkdir -p {kept} && {nvcc_command} --keep --keep-dir {kept} && cat {kept}/*.ptx >{ptx}"
