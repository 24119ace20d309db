"""Take a device, and say why."""

import platform
from typing import Literal, NamedTuple

from kprobe import __version__
from kprobe.build.toolchain import Toolchain
from kprobe.model.errors import KprobeError
from kprobe.model.options import DeviceName, Options
from kprobe.model.result import Environment
from kprobe.timing.nvml import visible_gpus
from kprobe.wire.jobs import Gpu


class DeviceChoice(NamedTuple):
    device: DeviceName
    reason: str
    gpus: tuple[Gpu, ...] = ()


def choose_device(requested: Literal["auto", "cpu", "cuda"], toolchain: Toolchain) -> DeviceChoice:
    if requested == "cpu":
        return DeviceChoice("cpu", "--device cpu was given")
    gpus = tuple(visible_gpus())
    if not gpus:
        obstacle = "no NVIDIA GPU is visible"
    elif not toolchain.torch_has_cuda:
        obstacle = f"torch {toolchain.torch_version} is built without CUDA"
    elif toolchain.nvcc_version is None:
        obstacle = "there is a GPU, but no nvcc on PATH or under CUDA_HOME to build for it"
    else:
        return DeviceChoice(
            "cuda", "--device cuda was given" if requested == "cuda" else "a GPU and nvcc were found", gpus
        )
    if requested == "cuda":
        raise KprobeError(f"--device cuda cannot work here, since {obstacle}: --device cpu judges on the emulator.")
    return DeviceChoice("cpu", obstacle)


def survey_machine(options: Options) -> tuple[Environment, tuple[Gpu, ...]]:
    if options.arch and options.device == "cuda":
        raise KprobeError("--arch chooses the GPU that the emulator stands in for, so --device cuda cannot go with it.")
    toolchain = Toolchain.find()
    device, reason, gpus = (
        DeviceChoice("cpu", f"--arch {options.arch} was given")
        if options.arch
        else choose_device(options.device, toolchain)
    )
    environment = Environment(
        device=device,
        device_reason=reason,
        kprobe=__version__,
        python=platform.python_version(),
        torch=toolchain.torch_version,
        compiler=toolchain.compiler_version,
        nvcc=toolchain.nvcc_version,
        gpu=" and ".join(sorted({gpu.name for gpu in gpus})) or None,
        driver=gpus[0].driver if gpus else None,
    )
    return environment, gpus
