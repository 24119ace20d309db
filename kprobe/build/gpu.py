"""Build for a GPU: in halves where that is sure to give the stock build's result, and as the stock build elsewhere."""

import re
from pathlib import Path

from kprobe.build import flags
from kprobe.build.blame import blame_on_gpu, may_need_more_headers
from kprobe.build.diagnostics import Log
from kprobe.build.halves import SplitProject, keeping_ptx
from kprobe.build.job import NO_HALF_OPERATORS, Job, Product, Rejected, Unusual, defines_before_torch
from kprobe.build.kit import ALL_OF_ATEN, LEAN, STOCK, WRAP_FLAGS, Headers
from kprobe.build.link import Linked, link
from kprobe.build.project import File
from kprobe.build.registration import HostObject, registration
from kprobe.build.workshop import Step
from kprobe.emulator.text import Text

_LOADED_BY_TORCH = re.compile(r"-l(cublas|cublasLt|cudnn|cufft|curand|cusolver|cusparse|nvrtc)")
_TELLS_ITS_LINE = re.compile(r"__LINE__|__FILE__|assert|ASSERT")


class GpuBuild:
    def __init__(self, job: Job, arch: str) -> None:
        self._job = job
        self._arch = arch
        self._runtime = job.kit.gpu_runtime(arch)
        self._original_headers = job.write_headers("stock")
        self._suspects: set[str] = set()
        """The units that failed on the fast route."""

    def run(self) -> Product:
        try:
            return self._fast()
        except Unusual as reason:
            return self._stock()._replace(why_stock=str(reason))

    def _fast(self) -> Product:
        job = self._job
        binding = job.kit.binding()
        if binding is None or any(map(defines_before_torch, job.project.units)):
            raise Unusual("a macro precedes PyTorch's headers" if binding else "the binding library does not build")
        halves = SplitProject(job)
        # Which instances of a template kernel exist is known only once the host half is compiled.
        late = [unit for unit in halves.units if halves.has_template_kernels(unit)]
        early = [halves.device_step(unit, self._arch) for unit in halves.units if unit not in late]
        failures = job.run([*self._host_steps(halves, LEAN), *early])
        if failures and all(name.endswith(".o") and may_need_more_headers(log) for name, log in failures.items()):
            failures = job.run(self._host_steps(halves, ALL_OF_ATEN))
        self._expect_none(failures)
        hosts = {unit: HostObject(job.workshop, job.name(unit)) for unit in halves.units}
        self._expect_none(job.run([halves.device_step(unit, self._arch, hosts[unit].instances()) for unit in late]))
        before = registration(job.workshop, list(hosts.values()))
        linked = self._link(["images.s", str(self._runtime.with_name("registration.o"))], [binding], before)
        if isinstance(linked, Log):
            raise Unusual(linked.errors[0].message)
        return Product("fast", linked.imports, self._ptx())

    def _expect_none(self, failures: dict[str, Log]) -> None:
        for log in failures.values():
            if log.undeclared_binding and len(failures) == 1 and self._job.never_declares(log.undeclared_binding):
                raise Rejected("candidate", log)
            self._suspects = {name.partition(".")[0] for name in failures}
            raise Unusual(log.errors[0].message)

    def _host_steps(self, halves: SplitProject, headers: Headers) -> list[Step]:
        project = self._job.project
        plain, half = flags.for_host(project.cflags), flags.for_host_half(project.cuda_cflags)
        if plain is None or half is None:
            raise Unusual("a flag is unusual")
        return [
            self._host_half(unit, halves, headers, half) if unit in halves.units else self._cpp(unit, headers, plain)
            for unit in project.units
        ]

    def _host_half(self, unit: File, halves: SplitProject, headers: Headers, options: list[str]) -> Step:
        job = self._job
        text = halves.host_text(unit)
        output, symbols, names = (f"{job.name(unit)}.{kind}" for kind in ("o", "symbols", "names"))
        arguments = [*NO_HALF_OPERATORS, *job.kit.cuda_flags, "-c", job.write_unit("host", unit, text), "-o", output]
        listing = f"nm -P -p --defined-only {output} >{symbols} && c++filt <{symbols} >{names}"
        step = Step(
            (output, symbols, names), f"{job.compiler('host', unit, headers, options, *arguments)} && {listing}"
        )
        return job.key(step, *map(_without_layout, [text, *halves.host_headers]))

    def _cpp(self, unit: File, headers: Headers, options: list[str]) -> Step:
        job = self._job
        output = f"{job.name(unit)}.o"
        arguments = [*job.kit.cuda_flags, "-c", job.write_unit("stock", unit, unit.text), "-o", output]
        step = Step((output,), job.compiler("stock", unit, headers, options, *arguments))
        return job.key(step, unit.text, *self._original_headers)

    def _stock(self) -> Product:
        job = self._job
        steps = [
            self._whole(unit) if unit.language == "cuda" else self._cpp(unit, STOCK, list(job.project.cflags))
            for unit in job.project.units
        ]
        suspect = min(self._suspects, default=None)
        failures = job.run([step._replace(decisive=step.outputs[0] == f"{suspect}.o") for step in steps])
        outcome = failures.get(f"{suspect}.o") or next(iter(failures.values()), None) or self._link([], [], [])
        if isinstance(outcome, Log):
            raise Rejected(blame_on_gpu(outcome), outcome)
        return Product("stock", outcome.imports, self._ptx())

    def _whole(self, unit: File) -> Step:
        job = self._job
        output, ptx = f"{job.name(unit)}.o", f"{job.name(unit)}.ptx"
        compiling = job.nvcc("stock", self._arch, "-c", job.write_unit("stock", unit, unit.text), "-o", output)
        return Step((output, ptx), keeping_ptx(compiling, ptx))

    def _link(self, extra_objects: list[str], libraries: list[Path], before: list[str]) -> Linked | Log:
        job = self._job
        objects = [*(f"{job.name(unit)}.o" for unit in job.project.units), *extra_objects]
        # A toolkit may lack them, and PyTorch has loaded its own copies anyway.
        own = [flag for flag in job.project.ldflags if not _LOADED_BY_TORCH.fullmatch(flag) or self._is_installed(flag)]
        options = [*WRAP_FLAGS, *own, *job.kit.cuda_search, "-lcudart"]
        return link(job, objects, [self._runtime, *libraries], options, before)

    def _is_installed(self, library_flag: str) -> bool:
        return any(Path(folder, f"lib{library_flag[2:]}.so").exists() for folder in self._job.kit.cuda.library_dirs)

    def _ptx(self) -> str:
        units = (unit for unit in self._job.project.units if unit.language == "cuda")
        return "".join(self._job.workshop.read(f"{self._job.name(unit)}.ptx") for unit in units)


def _without_layout(host_half: str) -> str:
    """An edit inside a kernel renames the source and moves the lines below it. Few host halves can tell."""
    if _TELLS_ITS_LINE.search(Text(host_half).code) or 'R"' in host_half or re.search(r"\\\s*\n\s*\n", host_half):
        return host_half
    return re.sub(r"\n\s*\n", "\n", re.sub(r'(?m)^#line 1 "kp_\w+"$', "", host_half))
