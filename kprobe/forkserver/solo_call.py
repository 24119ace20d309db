"""The one call of a candidate that NVIDIA's profilers record."""

from pathlib import Path

import torch

from kprobe.fuzz.case_generator import CaseGenerator
from kprobe.fuzz.instance import CONSTRUCTION_SEED
from kprobe.model.extension import BuildOutcome, BuildRequest
from kprobe.model.modules import PLACED_MODULES
from kprobe.source.text import read_text
from kprobe.timing.stage import Cue
from kprobe.wire.channel import Channel
from kprobe.wire.messages import ConstructOptions, Import
from kprobe.wire.operators import allow_tf32
from kprobe.worker import extensions
from kprobe.worker.gpu import GpuDevice
from kprobe.worker.loading import LoadedSubmission
from kprobe.worker.profiling import nvtx_range

_WARM_UPS = 3


def call(cue: Cue, channel: Channel) -> None:
    def build(request: BuildRequest) -> BuildOutcome:
        channel.send(request)
        outcome: BuildOutcome = channel.receive(BuildOutcome)
        return outcome

    candidate, reference, options = Path(cue.candidate), Path(cue.reference), cue.options
    allow_tf32(False)
    PLACED_MODULES.use(cue.module_places)
    problem = CaseGenerator(reference, mode=options.mode, precision=options.precision)
    instance = problem.materialise(problem.plan(1, options.seed, {})[0], device="cuda")
    device = GpuDevice(cue.runtime_library)
    extensions.intercept(build, device.watch)
    sources = cue.candidate, read_text(candidate), cue.reference, problem.source
    program = LoadedSubmission(Import("candidate", *sources, module_places=cue.module_places, entry=options.entry))
    program.execute()
    construct_options = ConstructOptions(CONSTRUCTION_SEED, problem.mode, options.precision)
    model = program.construct(instance.init_inputs, {}, construct_options).cuda()
    with torch.no_grad():
        for _ in range(_WARM_UPS):
            model(*instance.inputs)
        torch.cuda.synchronize()
        with torch.cuda.profiler.profile(), nvtx_range("candidate"):
            model(*instance.inputs)
            torch.cuda.synchronize()
