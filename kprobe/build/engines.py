"""Choose what runs an extension's kernels on the emulator: their source, compiled by g++, or nvcc's PTX."""

import contextlib
import re

from kprobe.build.directory import BuildDirectory
from kprobe.build.emulated import EmulatedBuild
from kprobe.build.emulated_target import choose_target
from kprobe.build.job import BuildJob, Product, Rejected
from kprobe.build.project import Project
from kprobe.build.ptx import PtxBuild
from kprobe.build.tools import BuildTools
from kprobe.emulator.text import CppText
from kprobe.emulator.unsupported import needs_ptx_engine
from kprobe.model.coverage import WANTS_LINES

# g++ converts a float to an unsigned integer as the host does, wherever the source has no cast to rewrite.
_TO_UNSIGNED = re.compile(r"^\s*cvt\.rzi(?:\.ftz)?\.u\d+\.f", re.MULTILINE)


def build_for_emulator(project: Project, tools: BuildTools, directory: BuildDirectory, arch: str) -> Product:
    """Compiled source builds and runs fastest, so it goes first unless the source shows that it will not do."""
    target = choose_target(project, arch)
    project = target.applied_to(project)

    def compiled() -> EmulatedBuild:
        return EmulatedBuild(BuildJob(project, tools, directory), target)

    def interpreted() -> Product:
        return PtxBuild(project, tools, directory, target).run()

    if tools.toolchain.cuda is None:
        return compiled().run()
    texts = (CppText(file.text) for file in (*project.units, *project.headers))
    if (WANTS_LINES in project.cuda_cflags and project.with_cuda) or any(map(needs_ptx_engine, texts)):
        try:
            return interpreted()
        except Rejected as rejection:
            if rejection.blame not in ("unsupported", "other_architecture"):
                raise
            # What the engine lacks may be dead code, and g++ knows no architecture too old.
            with contextlib.suppress(Rejected):
                return compiled().run()
            raise
    try:
        build = compiled()
        product = build.run()
    except Rejected as rejection:
        if rejection.blame == "unsupported" and not build.uses_missing_library:
            with contextlib.suppress(Rejected):
                return interpreted()
        raise
    if _TO_UNSIGNED.search(build.ptx):
        with contextlib.suppress(Rejected):
            return interpreted()
        return compiled().run()
    return product
