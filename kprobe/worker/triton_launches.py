"""See every launch of the candidate's Triton kernels. Nothing here costs anything until Triton is imported."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from types import CodeType, ModuleType
from typing import Any

from kprobe.model.fault import Fault
from kprobe.wire.operators import is_capturing
from kprobe.worker.triton_imports import after_import

_TF32_DOT = re.compile(r"tt\.dot .*inputPrecision = tf32\b.* : tensor<[\dx]+f32> \*")
# What torch.compile generates is loaded as a module of torch's.
_LIBRARIES = ("torch.", "triton.")


class TritonLaunches:
    """The `Launches` of Triton kernels. It changes Triton for good: make one in a process."""

    def __init__(self, *, emulated: bool) -> None:
        self._count = 0
        self._names: dict[str, None] = {}
        self._skipping = False
        self.keeps_configurations = False
        """Whether a kernel that has been tuned keeps its configuration at new sizes, rather than being tuned again."""
        self.tuned: dict[str, int] = {}
        """For each autotuned kernel, which configuration won at the declared size, here or in an earlier worker."""
        self.has_kernels = False
        """Whether any has been defined, launched or not."""
        self._steps = self._most_steps = 0
        self._used_tf32 = False
        self._compiled_with_tf32: set[str] = set()
        self._faults: list[Fault] = []
        self._progress = 0
        self.while_compiling: Callable[[], AbstractContextManager[None]] = nullcontext
        after_import("triton", self._emulate if emulated else self._watch_gpu)
        if not emulated:
            after_import("torch._inductor.runtime.triton_heuristics", self._watch_inductor)

    def count(self) -> int:
        return self._count

    def take_names(self) -> list[str]:
        names, self._names = self._names, {}
        return list(names)

    def skip(self, skipping: bool) -> None:
        self._skipping = skipping

    def limit_steps(self, limit: int, ends_the_call: bool) -> int:
        steps, self._steps, self._most_steps = self._steps, 0, limit
        return steps

    def take_faults(self) -> list[Fault]:
        faults, self._faults = self._faults, []
        return faults

    def used_tf32(self) -> bool:
        """Whether a float32 `tl.dot` has run in TF32. On a GPU: whether a kernel that holds one has."""
        return self._used_tf32

    def progress_into(self, address: int) -> None:
        """Emulated, the uint64 there grows with each program that ends and each trip of a loop that must end."""
        self._progress = address

    def _admit(self, name: str, *, tf32: bool) -> bool:
        """Record a launch, and say whether it is to run."""
        self._count += 1
        self._names[name] = None
        # A graph that is captured without its kernels would stay so.
        runs = not self._skipping or is_capturing()
        self._used_tf32 |= tf32 and runs
        return runs

    def _watched(self, kernel: Any, launch: Callable[..., Any], *, tf32: bool) -> Callable[..., Any]:
        if (getattr(getattr(kernel.src, "fn", None), "__module__", None) or "").startswith(_LIBRARIES):
            return launch
        name = kernel.name
        return lambda *args, **kwargs: launch(*args, **kwargs) if self._admit(name, tf32=tf32) else None

    def _emulate(self, triton: ModuleType) -> None:
        from kprobe.worker.triton_cpu import driver

        def launch(kernel: driver.InterpretedKernel, *args: Any) -> None:
            # After a fault, memory holds rubbish that would only raise false ones.
            if not self._faults:
                left = max(1, self._most_steps - self._steps) if self._most_steps else 0
                outcome = kernel.execute(*args, progress=self._progress, most_steps=left)
                self._steps += outcome.steps
                self._used_tf32 |= outcome.used_tf32
                self._faults += outcome.faults

        driver.install(triton, lambda kernel: self._watched(kernel, lambda *args: launch(kernel, *args), tf32=False))
        self._notice_definitions(triton)
        self._announce_compiling(triton)
        self._spare_autotuning(triton)

    def _watch_gpu(self, triton: ModuleType) -> None:
        """Every way to launch, `kernel[grid]` or a compiled kernel that was kept, goes through its launcher."""
        compiled = triton.compiler.CompiledKernel
        construct, load = compiled.__init__, compiled._init_handles

        def construct_and_note(kernel: Any, *args: Any, **kwargs: Any) -> None:
            construct(kernel, *args, **kwargs)
            if _holds_tf32(kernel):
                self._compiled_with_tf32.add(kernel.name)

        def load_and_watch(kernel: Any) -> None:
            if kernel.module is None:
                with self.while_compiling():  # its launcher is C
                    load(kernel)
                fields = vars(kernel)
                launcher = "_run" if "_run" in fields else "run"  # renamed in Triton 3.5
                fields[launcher] = self._watched(kernel, fields[launcher], tf32=_holds_tf32(kernel))

        compiled.__init__, compiled._init_handles = construct_and_note, load_and_watch
        self._notice_definitions(triton)
        self._announce_compiling(triton)
        self._spare_autotuning(triton)

    def _notice_definitions(self, triton: ModuleType) -> None:
        construct = triton.JITFunction.__init__

        def construct_and_note(kernel: Any, fn: Any, *args: Any, **kwargs: Any) -> None:
            construct(kernel, fn, *args, **kwargs)
            self.has_kernels |= not (fn.__module__ or "").startswith(_LIBRARIES)

        triton.JITFunction.__init__ = construct_and_note

    def _announce_compiling(self, triton: ModuleType) -> None:
        compile_kernel = triton.compiler.compile

        def announced(*args: Any, **kwargs: Any) -> Any:
            with self.while_compiling():
                return compile_kernel(*args, **kwargs)

        triton.compiler.compile = announced

    def _watch_inductor(self, heuristics: ModuleType) -> None:
        """Under torch.compile, Inductor launches a copy of the candidate's kernel by means of its own."""
        run = heuristics.CachingAutotuner.run

        def run_watched(tuner: Any, *args: Any, **kwargs: Any) -> Any:
            if tuner.custom_kernel:
                name = tuner.fn.__name__
                if not self._admit(name, tf32=name in self._compiled_with_tf32):
                    return None
            return run(tuner, *args, **kwargs)

        heuristics.CachingAutotuner.run = run_watched

    def _spare_autotuning(self, triton: ModuleType) -> None:
        """Trials would time nothing while launches are skipped, and fill the GPU for seconds at each fuzzed size."""
        autotuner = triton.runtime.Autotuner
        run = autotuner.run
        unfit = triton.OutOfResources, triton.compiler.errors.CompileTimeAssertionFailure
        # By the kernel's code, since some candidates define their kernel anew in every call.
        winners: dict[CodeType, Any] = {}
        searched: set[str] = set()

        def run_with(config: Any, tuner: Any, args: Any, kwargs: dict[str, Any]) -> Any:
            configs, tuner.configs = tuner.configs, [config]
            try:
                return run(tuner, *args, **kwargs)
            finally:
                tuner.configs = configs

        def run_sparingly(tuner: Any, *args: Any, **kwargs: Any) -> Any:
            if self._skipping:
                with suppress(*unfit):
                    return run_with(getattr(tuner, "best_config", tuner.configs[0]), tuner, args, kwargs)
                self._admit(tuner.base_fn.__name__, tf32=False)  # tuning would have passed this one over
                return None
            code, name = tuner.base_fn.__code__, f"{tuner.base_fn.__name__}:{tuner.base_fn.__code__.co_firstlineno}"
            if name in self.tuned and name not in searched and self.tuned[name] < len(tuner.configs):
                winners.setdefault(code, tuner.configs[self.tuned[name]])
            # A kernel that prunes its configurations may know one to be wrong at some sizes.
            is_settled = code in winners and (
                not tuner.early_config_prune if self.keeps_configurations else name not in searched
            )
            if is_settled and winners[code] in tuner.configs:
                with suppress(*unfit):
                    return run_with(winners[code], tuner, args, kwargs)
            result = run(tuner, *args, **kwargs)
            winners[code] = tuner.best_config
            searched.add(name)
            if not self.keeps_configurations and tuner.best_config in tuner.configs:
                self.tuned.setdefault(name, tuner.configs.index(tuner.best_config))
            return result

        autotuner.run = run_sparingly


def _holds_tf32(kernel: Any) -> bool:
    return bool(_TF32_DOT.search(kernel.asm.get("ttir", "")))
