"""Stand in for Triton's CUDA driver and back end. Binding, specialising, hooks and heuristics stay Triton's own."""

import inspect
import math
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from types import ModuleType, SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import torch
from triton._C.libtriton import ir as mlir
from triton._C.libtriton import passes
from triton.backends.compiler import GPUTarget
from triton.compiler import make_backend
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import _allocation

from kprobe.model.coverage import LineState
from kprobe.model.extension import Line
from kprobe.model.fault import Fault
from kprobe.worker.device_model import CLOCK_KHZ, MEMORY_BUS_BITS, MEMORY_CLOCK_KHZ, DeviceModel
from kprobe.worker.emulated.runtime import NotEmulatedError
from kprobe.worker.observers import Emulation, LaunchResult
from kprobe.worker.triton_cpu.executor import Executor
from kprobe.worker.triton_cpu.ir import FaultError, Module, lines_in, read_module
from kprobe.worker.triton_cpu.memory import Memory, Region

_GRID_LIMITS = (2**31 - 1, 65535, 65535)
_PROPERTIES = {
    "max_num_regs": 65536,
    "warpSize": 32,
    "sm_clock_rate": CLOCK_KHZ,
    "mem_clock_rate": MEMORY_CLOCK_KHZ,
    "mem_bus_width": MEMORY_BUS_BITS,
}
# Between the grid and a kernel's arguments: the stream, the function, two kinds of metadata and two hooks.
_LAUNCHER_ARGUMENTS = 6
_DESCRIPTOR_BYTES = 128
_LATER_STAGES = ("source", "ttgir", "llir", "ptx", "cubin", "sass")
# Each release of Triton passes those that its descriptors have.
_DESCRIPTOR_FLAGS: dict[str, Callable[[Any], bool]] = {"padding": "nan".__eq__, "round_f32_to_tf32": bool}


class _Stages(dict[str, str]):
    def __missing__(self, stage: str) -> str:
        if stage in _LATER_STAGES:
            raise NotEmulatedError(f"it reads a Triton kernel's `{stage}`, which is only made for a GPU")
        raise KeyError(stage)


class _Driver(SimpleNamespace):
    """A class of kprobe's own, so that an attribute which it lacks is not held against the candidate."""


class InterpretedKernel:
    """A `KernelExecutor`, and as much of a `CompiledKernel` as launching one, or sizing its grid, needs."""

    function = packed_metadata = None
    n_regs, n_spills = 32, 0

    def __init__(
        self, src: Any, options: dict[str, Any], gpu: DeviceModel, launcher_of: Callable[["InterpretedKernel"], Any]
    ) -> None:
        backend, self._gpu = make_backend(_target(gpu)), gpu
        parsed = backend.parse_options(options)
        self._context = mlir.context()
        self._ir, seen = _front_end(src, backend, parsed, self._context)
        self.src, self.name = src, src.name
        self.metadata = SimpleNamespace(**vars(parsed), shared=1, name=src.name)
        self.asm = _Stages(ttir=self._ir.str())
        self._untold = dict.fromkeys(seen, LineState.SEEN)
        self._makes_descriptors = "tt.make_tensor_descriptor" in self.asm["ttir"]
        if "tensordesc" in self.asm["ttir"]:
            _lower_descriptors(self._ir, self._context)
        self.run = launcher_of(self)

    def _init_handles(self) -> None:
        """There is nothing to load."""

    def launch_metadata(self, *_: Any) -> None:
        """No profiler listens."""

    def __getitem__(self, grid: tuple[int, int, int]) -> Callable[..., None]:
        return lambda *args, stream=None: self.run(grid[0], grid[1], grid[2], *[None] * _LAUNCHER_ARGUMENTS, *args)

    def execute(self, *args: Any, how: Emulation) -> LaunchResult:
        """Takes a launcher's arguments, and raises only what a launcher would."""
        grid = tuple(map(operator.index, args[:3]))
        if math.prod(grid) <= 0:
            return LaunchResult([])
        if not all(0 < size <= limit for size, limit in zip(grid, _GRID_LIMITS, strict=True)):
            raise RuntimeError(f"Triton Error [CUDA]: invalid argument: the grid {grid} exceeds {_GRID_LIMITS}")
        if self._makes_descriptors:  # a GPU keeps them in memory that the user's allocator has to give
            allocator: Any = _allocation._allocator
            getattr(allocator, "get", lambda: allocator)()(_DESCRIPTOR_BYTES * math.prod(grid), _DESCRIPTOR_BYTES, 0)
        signature, undefined = self.src.signature, set[Line]()
        given = list(_flatten(signature, signature.values(), args[3 + _LAUNCHER_ARGUMENTS :]))
        try:
            with torch._C.DisableTorchFunction():
                memory = Memory([_region(name, value) for name, value in given if hasattr(value, "data_ptr")])
                values = {name: value.data_ptr() if hasattr(value, "data_ptr") else value for name, value in given}
            executor = Executor(self._module, grid, memory, how, undefined)
            executor.launch(values, self._most_resident)
            faults = memory.races(executor.describe_program)
            lines, self._untold = self._untold | dict.fromkeys(executor.reached, LineState.RAN), {}
            return LaunchResult(faults, executor.used_tf32, executor.steps, frozenset(undefined), (*lines.items(),))
        except FaultError as error:
            return LaunchResult([error.fault], undefined_loads=frozenset(undefined))
        except Exception as error:
            message = f"kprobe's Triton interpreter fails on `{self.name}` ({type(error).__name__}: {error})"
            return LaunchResult([Fault("unsupported", message)])

    @property
    def _most_resident(self) -> int:
        gpu = self._gpu
        return int(gpu.multiprocessors * min(gpu.blocks, gpu.threads // 32 // self.metadata.num_warps))

    @cached_property
    def _module(self) -> Module:
        module = read_module(self._ir)
        kept = (line for each in module.operations if each.name != "arith.constant" for line in each.lines)
        self._untold |= dict.fromkeys(kept, LineState.COMPILED)
        return module


def _target(gpu: DeviceModel) -> Any:
    return GPUTarget("cuda", 10 * gpu.major + gpu.minor, 32)


def _properties(gpu: DeviceModel) -> dict[str, int]:
    return _PROPERTIES | {"max_shared_mem": gpu.shared_bytes, "multiprocessor_count": gpu.multiprocessors}


def _front_end(src: Any, backend: Any, options: Any, context: Any) -> tuple[Any, set[Line]]:
    """The optimised module, and the lines that it had before."""
    src.hash()  # also checks the globals that the kernel uses
    mlir.load_dialects(context)
    backend.load_dialects(context)
    offered = {
        "target": backend.target,
        "options": options,
        "codegen_fns": backend.get_codegen_implementation(options),
        "module_map": backend.get_module_map(),
        "context": context,
    }
    module = src.make_ir(*(offered[name] for name in inspect.signature(src.make_ir).parameters))
    stages: dict[str, Any] = {}
    backend.add_stages(stages, options, src.language)
    seen = lines_in(module.str())
    return stages["ttir"](module, {}), seen


def _lower_descriptors(module: Any, context: Any) -> None:
    """To masked loads and stores, by the pass that Triton itself runs for GPUs without TMA."""
    manager = mlir.pass_manager(context)
    passes.ttir.add_rewrite_tensor_descriptor_to_pointer(manager)
    passes.common.add_canonicalizer(manager)
    passes.common.add_cse(manager)
    manager.run(module, *(["descriptors"] if "str" in manager.run.__doc__ else []))


def _flatten(names: Any, types: Any, values: Any) -> Iterator[tuple[str, Any]]:
    for name, kind, value in zip(names, types, values, strict=True):
        if isinstance(kind, tuple):
            yield from _flatten([f"{name}[{index}]" for index in range(len(kind))], kind, value)
        elif kind.startswith("tensordesc"):
            flags = [read(getattr(value, flag)) for flag, read in _DESCRIPTOR_FLAGS.items() if hasattr(value, flag)]
            numbers = [*value.shape, *value.strides, *flags, *value.shape, *value.strides]
            yield name, value.base
            yield from ((f"{name}[{index}]", number) for index, number in enumerate(numbers))
        elif kind != "constexpr":
            yield name, value


def _region(name: str, argument: Any) -> Region:
    storage = getattr(argument, "base", argument).untyped_storage()  # `triton.reinterpret` wraps a tensor
    return Region(name, storage.data_ptr(), storage.data_ptr() + storage.nbytes())


def _try_once(call: Callable[[], Any], quantiles: Any = None, **_: Any) -> list[float]:
    call()
    return [1.0] * 3


def install(
    triton: ModuleType, gpu: Callable[[], DeviceModel], launcher_of: Callable[[InterpretedKernel], Any]
) -> None:
    def compile_kernel(
        src: Any, target: Any = None, options: dict[str, Any] | None = None, **_: Any
    ) -> InterpretedKernel:
        return InterpretedKernel(src, dict(options or {}), gpu(), launcher_of)

    vars(triton)["compile"] = triton.compiler.compile = compile_kernel
    triton.runtime.driver.set_active(
        _Driver(
            get_current_device=lambda: 0,
            set_current_device=lambda device: None,
            get_current_stream=lambda device=None: 0,
            get_current_target=lambda: _target(gpu()),
            get_device_capability=lambda device=None: (gpu().major, gpu().minor),
            get_active_torch_device=partial(torch.device, "cuda", 0),
            get_device_interface=lambda: torch.cuda,
            get_benchmarker=lambda: _try_once,
            get_empty_cache_for_benchmark=partial(torch.empty, 0),
            clear_cache=lambda cache: None,
            utils=SimpleNamespace(get_device_properties=lambda device: _properties(gpu())),
        )
    )
    _take_the_first_configuration(triton.runtime.Autotuner)


def _take_the_first_configuration(autotuner: Any) -> None:
    """It gets one trial, so that a kernel which accumulates without `reset_to_zero` is as wrong as on a GPU.

    The others are compiled once, since on a GPU an error in any of them ends the call.
    """
    prune, bench = autotuner.prune_configs, autotuner._bench
    settled: WeakSet[Any] = WeakSet()
    compiled: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()

    def prune_and_restart(tuner: Any, kwargs: dict[str, Any]) -> Any:
        tuner.do_bench, tuner.cache_results = _try_once, False
        settled.discard(tuner)
        return prune(tuner, kwargs)

    def bench_until_one_runs(tuner: Any, *args: Any, config: Any, **meta: Any) -> list[float]:
        times = [math.inf] * 3
        if tuner not in settled:
            times = bench(tuner, *args, config=config, **meta)
            if math.isfinite(times[0]):
                settled.add(tuner)
        elif repr(config.kwargs) not in compiled[tuner]:
            with suppress(CompileTimeAssertionFailure):
                tuner.fn.run(*args, **meta | config.all_kwargs() | {"warmup": True})
        compiled.setdefault(tuner, set()).add(repr(config.kwargs))
        return times

    autotuner.prune_configs, autotuner._bench = prune_and_restart, bench_until_one_runs
