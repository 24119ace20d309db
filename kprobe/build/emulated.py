"""Build for the emulator. Where nvcc is installed, it has the last word on whether CUDA source is valid."""

import contextlib
import functools
import re
from collections.abc import Sequence

from kprobe.build import flags
from kprobe.build.blame import (
    holds_on_any_gpu_machine,
    lacks_cuda_name,
    looks_like_cuda,
    may_need_more_headers,
    mixes_bindings,
)
from kprobe.build.diagnostics import Log
from kprobe.build.directory import BuildStep
from kprobe.build.emulated_target import EmulatedTarget
from kprobe.build.fast import FastCompilation
from kprobe.build.halves import SplitProject
from kprobe.build.job import BuildJob, Product, Rejected, Unusual, defines_before_torch
from kprobe.build.link import link
from kprobe.build.project import Project, ProjectFile
from kprobe.build.sides import tell_sides_apart
from kprobe.build.split import Specifiers
from kprobe.build.startup import write_startup
from kprobe.build.tools import ALL_OF_ATEN, LEAN, STOCK, Headers
from kprobe.emulator import toolchain as emulator
from kprobe.emulator.text import CppText
from kprobe.emulator.translate import translate
from kprobe.emulator.unsupported import find_unsupported
from kprobe.model.extension import Diagnostic, Place

OPTIONS = (*emulator.COMPILE_FLAGS, *emulator.INSTRUMENT_FLAGS)
"""Host code is compiled with them too, so that one precompiled header serves all."""

# The same, without the emulator's headers.
CHECK_OPTIONS = [option for option in OPTIONS if not option.startswith("-I")]
_CUDA_LIBRARY = re.compile(r"-l(cu|nv|nccl|c10_cuda|torch_cuda)\w*")
_SMALL_FLOATS = re.compile(r"half|bfloat|fp16|bf16|REDUCED_FLOAT|\b__h", re.IGNORECASE)
_UNIT = re.compile(r'^#line 1 "(kp_\w+)"\n', re.MULTILINE)


class EmulatedBuild:
    def __init__(self, job: BuildJob, target: EmulatedTarget) -> None:
        self._job = job
        self._target, self._arch = target, target.arch
        self._specifiers = Specifiers.of(file.text for file in (*job.project.units, *job.project.headers))
        self._translated_headers = job.write_headers("emulated", self._translate)
        self._accepted_by_nvcc: set[ProjectFile] = set()
        self._checked: list[BuildStep] = []

    def run(self, *, tries_lean: bool = True) -> Product:
        job, self._checked = self._job, []
        binding = job.tools.binding()
        used = self._compile_all([LEAN, ALL_OF_ATEN, STOCK] if binding and tries_lean else [STOCK])
        # Of the copies of an inline function, the linker keeps the first.
        objects = [
            f"{job.name(unit)}.emulated.o"
            for unit in sorted(job.project.units, key=lambda unit: unit.language != "cuda")
        ]
        images = [check.outputs[0] for check in self._checked]
        objects.append(write_startup(job.directory, job.project, self._target.device, images))
        options = without_cuda_libraries(job.project.ldflags)
        linked = link(job, objects, [job.tools.emulator_runtime(), *filter(None, [binding])], options)
        if isinstance(linked, Log) and used > {STOCK} and mixes_bindings(linked):
            return self.run(tries_lean=False)
        if isinstance(linked, Log):
            raise self._unsupported(linked) if looks_like_cuda(linked) else Rejected("candidate", linked)
        return Product("stock" if STOCK in used else "fast", linked.imports, None)

    @property
    def ptx(self) -> str:
        """Of the device halves that nvcc has compiled on the way. It lacks the template kernels."""
        return "".join(self._job.directory.read(check.outputs[1]) for check in self._checked)

    def _translate(self, source: str) -> str:
        fast_math = any(flag.lstrip("-") == "use_fast_math" for flag in self._job.project.cuda_cflags)
        return translate(tell_sides_apart(source, self._specifiers, fast_math=fast_math))

    def _compile_all(self, levels: list[Headers]) -> set[Headers]:
        """Each unit gets more headers until it compiles. Returns the levels that were needed."""
        job = self._job
        waiting = dict.fromkeys(job.project.units, levels[0])
        checks = self._device_checks()
        used = set()
        for headers, following in zip(levels, [*levels[1:], STOCK], strict=True):
            due = [unit for unit, level in waiting.items() if level == headers]
            steps = {}
            for unit in due:
                waiting[unit] = following
                with contextlib.suppress(Unusual):
                    if headers == STOCK or not defines_before_torch(unit):
                        steps[unit] = self._step(unit, headers)
            failures = job.run([*steps.values(), *checks.values()])
            for unit in [unit for unit, check in checks.items() if check.outputs[0] in failures]:
                self._ask_nvcc(unit)
            self._checked += [check for check in checks.values() if check.outputs[0] not in failures]
            checks = {}
            for unit, step in steps.items():
                if log := failures.get(step.outputs[0]):
                    self._consider(unit, log, is_final=headers == STOCK)
                    waiting[unit] = following if may_need_more_headers(log) else STOCK
                else:
                    del waiting[unit]
                    used.add(headers)
        return used

    def _step(self, unit: ProjectFile, headers: Headers) -> BuildStep:
        job = self._job
        if unit.language == "cuda":
            own, prelude = flags.for_preprocessor(job.project.cuda_cflags), emulator.PRELUDE
            settings = f"#define KPEMU_CUDA_ARCH {self._target.code.number * 10}"
            texts = (unit.text, *own, *(header.text for header in job.project.headers))
            if headers == LEAN and not any(map(_SMALL_FLOATS.search, texts)):
                settings += "\n#define KPEMU_WITHOUT_SMALL_FLOATS"
            text = f'{settings}\n#include "{prelude}"\n{self._translate(unit.text)}'
        else:
            own, prelude = list(job.project.cflags), emulator.PRELUDE.with_name("launch.h")
            # g++ must refuse a launch here, as it does in the stock build.
            text = unit.text if "<<<" in CppText(unit.text).code else translate(unit.text)
            text = f'#include "{prelude}"\n{text}' if "kpemu" in text else text
            own = own if headers == STOCK else _usual(own)
        output = f"{job.name(unit)}.emulated.o"
        path = job.write_unit("emulated", unit, text)
        step = BuildStep((output,), job.compiler("emulated", unit, headers, [*own, *OPTIONS], "-c", path, "-o", output))
        return job.key(step, text, *self._translated_headers)

    def _device_checks(self) -> dict[ProjectFile, BuildStep]:
        """g++ accepts code that nvcc refuses. To compile the device half is a cheap way to find most of it."""
        if self._job.tools.toolchain.cuda is not None:
            with contextlib.suppress(Unusual):
                halves = SplitProject(self._job)
                return {unit: halves.device_step(unit, self._arch) for unit in halves.units}
        return {}

    def _consider(self, unit: ProjectFile, log: Log, *, is_final: bool) -> None:
        """Raises, unless more headers are worth a try. Only a build with all of them can blame the candidate."""
        is_cuda = unit.language == "cuda"
        # More of PyTorch's headers would not teach the emulator a name of CUDA's.
        if not (is_final or (is_cuda and self._constructs and lacks_cuda_name(log))):
            return
        if is_cuda or looks_like_cuda(log):
            self._ask_nvcc(unit, however_slow=is_final)
        has_nvcc = self._job.tools.toolchain.cuda is not None
        is_ours = unit in self._accepted_by_nvcc or not is_final
        is_ours |= not has_nvcc and bool(looks_like_cuda(log) or (is_cuda and self._constructs))
        raise self._unsupported(log) if is_ours else Rejected("candidate", log)

    def _ask_nvcc(self, unit: ProjectFile, *, however_slow: bool = True) -> None:
        """Raises if the unit would not compile for a GPU. The fast route can only show that it would."""
        job = self._job
        if job.tools.toolchain.cuda is None or unit in self._accepted_by_nvcc:
            return
        try:
            FastCompilation(job, self._arch, CHECK_OPTIONS).run([unit])
        except Unusual as doubt:
            if not (however_slow or doubt.unit_name):
                return
            output, mode = f"{job.name(unit)}.verdict", "-fatbin" if unit.language == "cuda" else "-c"
            for log in job.run([BuildStep((output,), job.stock(unit, self._arch, mode, "-o", output))]).values():
                if holds_on_any_gpu_machine(log):
                    raise Rejected("candidate", log) from None
        self._accepted_by_nvcc.add(unit)

    @functools.cached_property
    def _constructs(self) -> list[Diagnostic]:
        return _missing_constructs(self._job.project, with_engine=False)

    @property
    def uses_missing_library(self) -> bool:
        """Whether it uses something that the PTX engine lacks too."""
        return bool(_missing_constructs(self._job.project, with_engine=True))

    def _unsupported(self, log: Log) -> Rejected:
        return unsupported(self._job.project, log, with_engine=self._job.tools.toolchain.cuda is not None)


def _missing_constructs(project: Project, *, with_engine: bool) -> list[Diagnostic]:
    found = []
    for file in (*project.units, *project.headers):
        _, *parts = _UNIT.split(file.text)
        for name, text in zip(parts[::2], parts[1::2], strict=True):
            for construct, line in find_unsupported(text, with_engine=with_engine):
                found.append(Diagnostic(f"the emulator lacks {construct}", Place(name, line, 0)))
    return found


def unsupported(project: Project, log: Log, *, with_engine: bool = True) -> Rejected:
    errors = [Diagnostic(f"the emulator cannot build this: {error.message}", error.place) for error in log.errors]
    return Rejected("unsupported", Log(log.text, [*_missing_constructs(project, with_engine=with_engine), *errors]))


def without_cuda_libraries(ldflags: Sequence[str]) -> list[str]:
    return [flag for flag in ldflags if not _CUDA_LIBRARY.fullmatch(flag)]


def _usual(options: list[str]) -> list[str]:
    if (kept := flags.for_host(options)) is None:
        raise Unusual("a flag is unusual")
    return kept
