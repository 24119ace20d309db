"""All that a judge needs more rights for than a confined process has: starting workers, building, and folders."""

import shutil
import socket
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from kprobe import sandbox
from kprobe.build import Builder
from kprobe.build.toolchain import Toolchain
from kprobe.model.extension import BuildOutcome, BuildRequest
from kprobe.model.options import DeviceName, emulated_arch
from kprobe.model.project import link_sources, working_folder
from kprobe.wire.jobs import JudgeConfig, Sanitize
from kprobe.wire.messages import Setup
from kprobe.wire.spawn import Process

_LEAST_MEMORY = 8 << 30


class WorkerSpec(Struct, frozen=True):
    device: DeviceName
    program: str
    companions: tuple[str, ...]
    library: tuple[str, ...]
    triton_cache: str
    """A folder from `new_folder`."""
    sanitize: Sanitize | None = None


class Services(Protocol):
    def start_worker(self, order: WorkerSpec, scratch: str, descriptors: Sequence[int]) -> Process:
        """The worker's answer to its `Setup` is then due. `scratch` is an unused folder from `new_folder`."""

    def build(self, device: DeviceName, request: BuildRequest) -> BuildOutcome: ...

    def new_folder(self) -> str: ...

    def remove_folder(self, folder: str) -> None: ...

    def has_sanitizer(self) -> bool: ...


class DirectServices:
    """For a process that is not confined."""

    def __init__(self, config: JudgeConfig, fork_server: socket.socket) -> None:
        self.fork_server = fork_server
        self._config = config
        self._gpu_arch = config.gpu.arch if config.gpu else None
        self._emulated_arch = emulated_arch(config.options, self._gpu_arch)
        self._system_paths = sandbox.system_paths()
        self._builders: dict[DeviceName, Builder] = {}

    def start_worker(self, order: WorkerSpec, scratch: str, descriptors: Sequence[int]) -> Process:
        gpu = self._config.gpu if order.device == "cuda" else None
        # The worker beside which it runs has another user id, and owns the cache.
        cache = scratch if order.sanitize and sandbox.runs_as_stranger() else order.triton_cache
        tools = [_sanitizer_folder()] if order.sanitize else []
        policy = sandbox.Policy(
            readable=(*self.common_paths(order.device), order.program, *order.companions, *order.library, *tools),
            writable=(scratch, cache),
            gpu=gpu is not None,
            memory_bytes=max(_LEAST_MEMORY, self._config.memory) + (gpu.memory if gpu else 0),
        )
        runtime = str(self._builder(order.device).runtime_library())
        link_sources(map(Path, order.companions), working_folder(Path(order.program)), Path(scratch))
        process = Process(self.fork_server, "sanitized" if order.sanitize else "worker", descriptors)
        if order.sanitize and gpu:
            process.channel.send(replace(order.sanitize, gpu=gpu.uuid, scratch=scratch))
        arch = int(self._emulated_arch.replace(".", ""))
        process.channel.send(Setup(order.device, gpu.uuid if gpu else None, runtime, policy, scratch, cache, arch))
        return process

    def build(self, device: DeviceName, request: BuildRequest) -> BuildOutcome:
        return self._builder(device).build(request)

    def new_folder(self) -> str:
        return tempfile.mkdtemp(dir=self._config.scratch)

    def remove_folder(self, folder: str) -> None:
        shutil.rmtree(folder, ignore_errors=True)

    def has_sanitizer(self) -> bool:
        return Toolchain.find().sanitizer is not None

    def common_paths(self, device: DeviceName) -> tuple[str, ...]:
        """What any confined process may read."""
        return *self._system_paths, *map(str, self._builder(device).readable), *filter(None, [self._config.kept_draws])

    def _builder(self, device: DeviceName) -> Builder:
        if device not in self._builders:
            self._builders[device] = Builder(device, self._gpu_arch if device == "cuda" else self._emulated_arch)
        return self._builders[device]


def _sanitizer_folder() -> str:
    program = Toolchain.find().sanitizer
    assert program
    installed = program.parent.parent / "compute-sanitizer"
    return str(installed if installed.is_dir() else program.parent)
