"""Build for the PTX engine: as for a GPU, with CUDA's own headers, but linked against the engine in place of CUDA."""

import contextlib
import re

from msgspec.structs import replace

from kprobe.build import flags
from kprobe.build.blame import (
    blame_on_gpu,
    holds_on_any_gpu_machine,
    looks_like_cuda,
    may_need_more_headers,
    mixes_bindings,
)
from kprobe.build.diagnostics import Log
from kprobe.build.directory import BuildDirectory, BuildStep
from kprobe.build.emulated import CHECK_OPTIONS, unsupported, without_cuda_libraries
from kprobe.build.emulated_target import EmulatedTarget
from kprobe.build.fast import FastCompilation
from kprobe.build.halves import keeping_ptx
from kprobe.build.job import BuildJob, Product, Rejected, Unusual, defines_before_torch
from kprobe.build.link import Linked, link
from kprobe.build.project import Project, ProjectFile
from kprobe.build.registration import registration
from kprobe.build.startup import write_startup
from kprobe.build.tools import LEAN, STOCK, BuildTools, Headers
from kprobe.emulator import toolchain as emulator
from kprobe.emulator.pytorch import translate_pytorch

_SPEAKS_OF_PYTORCH = re.compile(r"torch|\bat::|\bc10::|TORCH_")
# Their host code names their device types, so the source cannot be split.
_NEEDS_ONE_PIECE = re.compile(r"\b(?:cutlass::gemm::device|thrust::|cub::Device)")


class PtxBuild:
    def __init__(self, project: Project, tools: BuildTools, directory: BuildDirectory, target: EmulatedTarget) -> None:
        self._original, self._target, self._arch = project, target, target.arch
        self._job = BuildJob(_with_stand_ins(project), tools, directory)

    def run(self) -> Product:
        try:
            return self._split()
        except Unusual as reason:
            return self._whole()._replace(why_stock=str(reason))

    def _split(self) -> Product:
        job = self._job
        if job.tools.binding() is None:
            raise Unusual("the binding library does not build with this PyTorch")
        if any(_NEEDS_ONE_PIECE.search(unit.text) for unit in job.project.units):
            raise Unusual("its host code instantiates a library's kernels")
        compilation = FastCompilation(job, self._arch, CHECK_OPTIONS, as_ptx=True)
        linked = self._link_halves(compilation)
        if isinstance(linked, Log) and mixes_bindings(linked):
            compilation.use_only_real_headers()
            linked = self._link_halves(compilation)
        if isinstance(linked, Log):
            if looks_like_cuda(linked):
                raise unsupported(self._original, linked)
            raise Unusual(linked.errors[0].message)
        return Product("fast", linked.imports, self._ptx(), runs_ptx=True)

    def _link_halves(self, compilation: FastCompilation) -> Linked | Log:
        job = self._job
        before = registration(job.directory, compilation.run(job.project.units))
        return self._link(["images.s", str(job.tools.ptx_engine().with_name("registration.o"))], before)

    def _whole(self, *, tries_lean: bool = True) -> Product:
        job = self._job
        lean = {}
        for unit in job.project.units if tries_lean else ():
            with contextlib.suppress(Unusual):
                if job.tools.binding() and _SPEAKS_OF_PYTORCH.search(unit.text) and not defines_before_torch(unit):
                    lean[unit] = self._step(unit, LEAN)
        failures = job.run(list(lean.values()))
        for log in failures.values():
            if not may_need_more_headers(log):
                raise self._rejection(log)
        waiting = [unit for unit in job.project.units if unit not in lean or lean[unit].outputs[0] in failures]
        for log in job.run([self._step(unit, STOCK) for unit in waiting]).values():
            raise self._rejection(log)
        linked = self._link([], [])
        if isinstance(linked, Log) and lean and mixes_bindings(linked):
            return self._whole(tries_lean=False)
        if isinstance(linked, Log):
            if looks_like_cuda(linked):
                raise unsupported(self._original, linked)
            raise Rejected(blame_on_gpu(linked), linked)
        return Product("stock", linked.imports, self._ptx(), runs_ptx=True)

    def _step(self, unit: ProjectFile, headers: Headers) -> BuildStep:
        job = self._job
        output, ptx = f"{job.name(unit)}.o", f"{job.name(unit)}.ptx"
        arguments = ["-c", job.write_unit("stock", unit, unit.text), "-o", output]
        if unit.language == "cuda":
            compiling = job.nvcc("stock", self._arch, "-Xcompiler=-g1,-O0", *arguments, headers=headers)
            step = BuildStep((output, ptx), keeping_ptx(compiling, ptx))
        else:
            options = [*flags.for_preprocessor(job.project.cflags), *CHECK_OPTIONS]
            options = [*job.project.cflags, "-O0"] if headers == STOCK else options
            step = BuildStep((output,), job.compiler("stock", unit, headers, options, *job.cuda_flags, *arguments))
        return job.key(step, unit.text, *(header.text for header in job.project.headers))

    def _rejection(self, log: Log) -> Rejected:
        """The emulator's stand-ins may be at fault, so only the source as it came can blame the candidate."""
        if (blame := blame_on_gpu(log)) != "candidate":
            return Rejected(blame, log)
        if holds_on_any_gpu_machine(log):
            job = BuildJob(self._original, self._job.tools, self._job.directory)
            steps = []
            for unit in job.project.units:
                output, mode = f"{job.name(unit)}.verdict", "-fatbin" if unit.language == "cuda" else "-c"
                steps.append(BuildStep((output,), job.stock(unit, self._arch, mode, "-o", output), decisive=True))
            for confirmed in filter(holds_on_any_gpu_machine, job.run(steps).values()):
                return Rejected("candidate", confirmed)
        return unsupported(self._original, log)

    def _link(self, extra_objects: list[str], before: list[str]) -> Linked | Log:
        job, tools = self._job, self._job.tools
        objects = [f"{job.name(unit)}.o" for unit in job.project.units]
        objects += [*extra_objects, write_startup(job.directory, self._original, self._target.device)]
        libraries = [tools.ptx_engine(), tools.emulator_runtime(), *filter(None, [tools.binding()])]
        # The stand-ins for PyTorch's CUDA functions have the real ones' names.
        options = ["-Wl,-Bsymbolic-functions", *without_cuda_libraries(job.project.ldflags)]
        if any("nvrtcCompileProgram" in file.text for file in (*job.project.units, *job.project.headers)):
            nvrtc = tools.toolchain.nvrtc  # the real one, which needs no GPU
            options += [f"-L{nvrtc.parent}", f"-l:{nvrtc.name}", f"-Wl,-rpath,{nvrtc.parent}"] if nvrtc else ["-lnvrtc"]
        return link(job, objects, libraries, options, before)

    def _ptx(self) -> str:
        units = (unit for unit in self._job.project.units if unit.language == "cuda")
        return "".join(self._job.directory.read(f"{self._job.name(unit)}.ptx") for unit in units)


def _with_stand_ins(project: Project) -> Project:
    def translated(file: ProjectFile) -> ProjectFile:
        text = translate_pytorch(file.text) if _SPEAKS_OF_PYTORCH.search(file.text) else file.text
        return replace(file, text=f"#include <kpemu/pytorch.h>\n{text}" if "kpemu" in text else text)

    return replace(
        project,
        units=tuple(map(translated, project.units)),
        headers=tuple(map(translated, project.headers)),
        include_dirs=(str(emulator.COMMON_INCLUDE_DIR), str(emulator.BLAS_INCLUDE_DIR), *project.include_dirs),
    )
