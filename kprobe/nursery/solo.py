"""Call one candidate in a process of its own, for NVIDIA's profilers to wrap. They cannot follow a confined one."""

import sys
from pathlib import Path

import msgspec
import torch

from kprobe.build import Builder
from kprobe.fuzz.instance import CONSTRUCTION_SEED
from kprobe.fuzz.problem import Problem
from kprobe.model.options import Options
from kprobe.source.text import read_text
from kprobe.wire.messages import Import, Manner
from kprobe.wire.operators import allow_tf32
from kprobe.worker import extensions
from kprobe.worker.gpu import GpuDevice
from kprobe.worker.loading import Program
from kprobe.worker.profiling import nvtx_range

_WARM_UPS = 3


def main(candidate: Path, reference: Path, options: Options) -> None:
    allow_tf32(False)
    problem = Problem(reference, mode=options.mode, precision=options.precision)
    instance = problem.realise(problem.plan(1, options.seed, {})[0], device="cuda")
    builder = Builder("cuda", ".".join(map(str, torch.cuda.get_device_capability())))
    device = GpuDevice(str(builder.runtime_library()))
    extensions.intercept(builder.build, device.watch)
    program = Program(Import("candidate", str(candidate), read_text(candidate), str(reference), problem.source))
    program.execute()
    manner = Manner(CONSTRUCTION_SEED, problem.mode, options.precision)
    model = program.construct(instance.init_inputs, {}, manner).cuda()
    with torch.no_grad():
        for _ in range(_WARM_UPS):
            model(*instance.inputs)
        torch.cuda.synchronize()
        with torch.cuda.profiler.profile(), nvtx_range("candidate"):
            model(*instance.inputs)
            torch.cuda.synchronize()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), msgspec.json.decode(sys.argv[3], type=Options))
