"""Compile a project as for a GPU, in halves and against as few of PyTorch's headers as will do."""

import re
from collections.abc import Sequence

from kprobe.build import flags
from kprobe.build.blame import may_need_more_headers
from kprobe.build.diagnostics import Log
from kprobe.build.directory import BuildStep
from kprobe.build.halves import SplitProject
from kprobe.build.job import NO_HALF_OPERATORS, BuildJob, Unusual, defines_before_torch
from kprobe.build.project import ProjectFile
from kprobe.build.registration import HostObject
from kprobe.build.tools import ALL_OF_ATEN, LEAN, STOCK, Headers
from kprobe.emulator.text import CppText

_TELLS_ITS_LINE = re.compile(r"__LINE__|__FILE__|assert|ASSERT")
_NEEDS_ALL_OF_ATEN = re.compile(r"#\s*include\s*<torch/(?:script|autograd|custom_class)\.h>")
_NEEDS_PYBIND11 = re.compile(r"#\s*include\s*<torch/csrc/(?:autograd/python_|Exceptions|utils/py)")


class FastCompilation:
    """`options` for g++ replace the project's own, but for those that the preprocessor needs.

    For the PTX engine, which has no stock build to match, a host half may also take all of PyTorch's real headers.
    """

    def __init__(self, job: BuildJob, arch: str, options: Sequence[str] | None = None, *, as_ptx: bool = False) -> None:
        project = job.project
        if any(map(defines_before_torch, project.units)) and not as_ptx:
            raise Unusual("a macro precedes PyTorch's headers")
        plain, half = flags.for_host(project.cflags), flags.for_host_half(project.cuda_cflags)
        if plain is None or half is None:
            raise Unusual("a flag is unusual")
        if options is not None:
            plain, half = ([*flags.for_preprocessor(own), *options] for own in (plain, half))
        self._options = {"cpp": plain, "cuda": half}
        self._job = job
        self._keeps_lines = as_ptx  # a fault of a launch is located through the host half
        self._arch = arch
        self._halves = SplitProject(job, as_ptx=as_ptx)
        self._levels = [LEAN, ALL_OF_ATEN, STOCK] if as_ptx else [LEAN, ALL_OF_ATEN]

    def run(self, units: Sequence[ProjectFile]) -> list[HostObject]:
        """Leaves an object for each unit, and a device image for each CUDA unit. Returns the host halves."""
        job, halves = self._job, self._halves
        cuda = [unit for unit in units if unit.language == "cuda"]
        # Which instances of a template kernel exist is known only once the host half is compiled.
        late = [unit for unit in cuda if halves.has_template_kernels(unit)]
        early = [halves.device_step(unit, self._arch) for unit in cuda if unit not in late]
        self._compile_hosts(units, early)
        hosts = {unit: HostObject(job.directory, job.name(unit)) for unit in cuda}
        _expect_none(job.run([halves.device_step(unit, self._arch, hosts[unit].instances()) for unit in late]))
        return list(hosts.values())

    def use_only_real_headers(self) -> None:
        self._levels = [STOCK]

    def _compile_hosts(self, units: Sequence[ProjectFile], beside: list[BuildStep]) -> None:
        """Each unit gets more headers until it compiles."""
        job, levels = self._job, self._levels
        waiting = {unit: _worth_trying(levels, unit) for unit in units}
        while waiting:
            failures = job.run([*(self._host_step(unit, left[0]) for unit, left in waiting.items()), *beside])
            failed = {unit: log for unit in waiting if (log := failures.get(f"{job.name(unit)}.o"))}
            has_hope = all(waiting[unit][1:] and may_need_more_headers(log) for unit, log in failed.items())
            if len(failed) < len(failures) or not has_hope:
                _expect_none(failures)
            waiting, beside = {unit: waiting[unit][1:] for unit in failed}, []

    def _host_step(self, unit: ProjectFile, headers: Headers) -> BuildStep:
        job, options = self._job, self._options[unit.language]
        # Without a precompiled header to match, nothing is gained by optimising.
        options = [*flags.for_preprocessor(options), "-g1"] if headers == STOCK else options
        output, symbols, names = (f"{job.name(unit)}.{kind}" for kind in ("o", "symbols", "names"))
        if unit.language != "cuda":
            arguments = [*job.cuda_flags, "-c", job.write_unit("stock", unit, unit.text), "-o", output]
            step = BuildStep((output,), job.compiler("stock", unit, headers, options, *arguments))
            return job.key(step, unit.text, *(header.text for header in job.project.headers))
        text = self._halves.host_text(unit)
        arguments = [*NO_HALF_OPERATORS, *job.cuda_flags, "-c", job.write_unit("host", unit, text), "-o", output]
        listing = f"nm -P -p --defined-only {output} >{symbols} && c++filt <{symbols} >{names}"
        compiling = job.compiler("host", unit, headers, options, *arguments)
        step = BuildStep((output, symbols, names), f"{compiling} && {listing}")
        texts = [text, *self._halves.host_headers]
        return job.key(step, *(texts if self._keeps_lines else map(_without_layout, texts)))


def _worth_trying(levels: list[Headers], unit: ProjectFile) -> list[Headers]:
    if STOCK in levels and (defines_before_torch(unit) or _NEEDS_PYBIND11.search(unit.text)):
        return [STOCK]
    return [each for each in levels if each != LEAN or not _NEEDS_ALL_OF_ATEN.search(unit.text)]


def _expect_none(failures: dict[str, Log]) -> None:
    for output, log in failures.items():
        raise Unusual(log.errors[0].message, unit_name=output.partition(".")[0])


def _without_layout(host_half: str) -> str:
    """An edit inside a kernel renames the source and moves the lines below it. Few host halves can tell."""
    if _TELLS_ITS_LINE.search(CppText(host_half).code) or 'R"' in host_half or re.search(r"\\\s*\n\s*\n", host_half):
        return host_half
    return re.sub(r"\n\s*\n", "\n", re.sub(r'(?m)^#line 1 "kp_\w+"$', "", host_half))
