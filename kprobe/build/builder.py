"""Requests in, libraries out."""

import functools
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from kprobe.build import emulated, traits
from kprobe.build.cache import Cache, key_of
from kprobe.build.directory import MachineTrouble
from kprobe.build.engines import build_for_emulator
from kprobe.build.flags import Refused
from kprobe.build.gpu import GpuBuild
from kprobe.build.job import BuildJob, Rejected
from kprobe.build.link import LIBRARY
from kprobe.build.project import Project, lay_out
from kprobe.build.toolchain import Toolchain, present_arch
from kprobe.build.tools import LEAN, BuildTools
from kprobe.model.errors import KprobeError
from kprobe.model.extension import BuildFailure, BuildOutcome, BuildRequest, Built, Diagnostic

# The emulator has no GPU for nvcc to check the source against, so it takes a common one.
_ASSUMED_ARCH = "9.0"
_OUTCOME = "outcome.json"
_LOG_CHARACTERS = 20_000

_Result = TypeVar("_Result")


class _NotForKeeping(Exception):
    def __init__(self, failure: BuildFailure) -> None:
        self.failure = failure


class Builder:
    """Any number of threads and processes may build at once. Those that ask for the same thing share one build."""

    def __init__(self, device: Literal["cpu", "cuda"], arch: str | None = None) -> None:
        toolchain = Toolchain.find()
        if device == "cuda" and toolchain.cuda is None:
            raise KprobeError("There is no nvcc to build for the GPU: install the CUDA toolkit, or set CUDA_HOME.")
        if device == "cuda" and not toolchain.torch_has_cuda:
            raise KprobeError(f"PyTorch {toolchain.torch_version} was built without CUDA: install a CUDA build.")
        if not Path(toolchain.python_include_dir, "Python.h").exists():
            raise KprobeError("Python's C headers are not installed: install python3-dev, or your system's equivalent.")
        if arch is not None and not re.fullmatch(r"\d+\.\d[af]?", arch):
            raise KprobeError(f"{arch!r} is not a compute capability such as 9.0.")
        self._device = device
        self._arch = arch or (present_arch() if device == "cuda" else _ASSUMED_ARCH)
        self._cache = Cache()
        self._cache.create()
        self._tools = BuildTools(toolchain, self._cache)
        self.readable = (self._cache.root / "builds", self._cache.root / "kits")
        """What a confined process must be able to read to load what was built."""

    def prepare(self) -> None:
        """Pay the one-time costs now. A build pays whichever are left."""
        tools = self._tools
        # Host code is optimised if the candidate asks for that, and many do.
        variants = [emulated.OPTIONS] if self._device == "cpu" else [(), ("-O2",)]
        tasks: list[Callable[[], object]] = [tools.binding, tools.torch, self.runtime_library]
        tasks += [functools.partial(tools.precompiled, LEAN, options) for options in variants]
        if tools.toolchain.cuda is not None:
            tasks += [functools.partial(tools.headers_behind, f"torch/{name}.h") for name in ("types", "extension")]
        with ThreadPoolExecutor(len(tasks)) as pool:
            list(pool.map(_or_stop, tasks))

    def runtime_library(self) -> Path:
        """The emulator, or on a GPU the library that watches launches. Load it, globally, before any extension."""
        tools = self._tools
        return _or_stop(tools.emulator_runtime if self._device == "cpu" else lambda: tools.gpu_runtime(self._arch))

    def build(self, request: BuildRequest) -> BuildOutcome:
        try:
            return self._build(request, lay_out(request, self._tools.system_paths))
        except Refused as refusal:
            return BuildFailure("unsupported", (Diagnostic(str(refusal)),))
        except (MachineTrouble, OSError) as trouble:
            return BuildFailure("machine", (Diagnostic(str(trouble)),))
        except _NotForKeeping as passing:
            return passing.failure

    def key(self, request: BuildRequest) -> str | None:
        """Its entry among the cache's builds: the same on machines that are set up alike. None if it is refused."""
        try:
            return self._key(lay_out(request, self._tools.system_paths))
        except Refused:
            return None

    def _key(self, project: Project) -> str:
        return key_of(self._tools.identity, self._device, self._arch, project)

    def _build(self, request: BuildRequest, project: Project) -> BuildOutcome:
        key = self._key(project)
        made_here = []
        entry = self._cache.obtain("builds", key, lambda folder: made_here.append(self._fill(request, project, folder)))
        try:
            outcome: BuildOutcome = msgspec.json.decode((entry / _OUTCOME).read_bytes(), type=BuildOutcome)
            if isinstance(outcome, Built):
                (entry / LIBRARY).stat()
        except (FileNotFoundError, msgspec.DecodeError):
            if made_here:
                raise
            self._cache.remove(entry)
            return self._build(request, project)
        self._cache.trim_if_due()
        if isinstance(outcome, BuildFailure):
            return outcome
        # The libraries that it depends on may have left the cache before it.
        self._tools.torch()
        self._tools.binding()
        if outcome.runs_ptx:
            self._tools.ptx_engine()
        return msgspec.structs.replace(outcome, library=str(entry / LIBRARY), cached=not made_here)

    def _fill(self, request: BuildRequest, project: Project, entry: Path) -> bool:
        outcome: BuildOutcome
        with self._cache.scratch() as folder:
            directory = self._tools.directory(folder)
            try:
                if self._device == "cpu":
                    product = build_for_emulator(project, self._tools, directory, self._arch)
                else:
                    product = GpuBuild(BuildJob(project, self._tools, directory), self._arch).run()
            except Rejected as rejection:
                log = rejection.log
                outcome = BuildFailure(rejection.blame, log.diagnostics(request.sources), log.text[:_LOG_CHARACTERS])
                if rejection.blame in ("machine", "not_installed"):
                    raise _NotForKeeping(outcome) from None
            else:
                directory.export([LIBRARY], entry)
                outcome = Built(
                    LIBRARY,
                    project.module_name,
                    product.route,
                    vendor_libraries=traits.vendor_libraries(product.imports),
                    uses_tf32=traits.uses_tf32(project, product.imports, product.ptx),
                    why_stock=product.why_stock,
                    runs_ptx=product.runs_ptx,
                    uses_blackwell=traits.uses_blackwell(product.ptx or ""),
                )
        (entry / _OUTCOME).write_bytes(msgspec.json.encode(outcome))
        return True


def _or_stop(task: Callable[[], _Result]) -> _Result:
    try:
        return task()
    except (MachineTrouble, OSError) as trouble:
        raise KprobeError(f"The builder cannot be set up: {trouble}.") from trouble
