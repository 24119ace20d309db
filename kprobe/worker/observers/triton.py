"""See every launch of the candidate's Triton kernels. Nothing here costs anything until Triton is imported."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any

from kprobe.model.extension import line_in
from kprobe.worker.autotuning import Autotuning
from kprobe.worker.imports import after_import
from kprobe.worker.observers import LaunchObserver

_TF32_DOT = re.compile(r"tt\.dot .*inputPrecision = tf32\b.* : tensor<[\dx]+f32> \*")
_LIBRARIES = ("torch.", "triton.")
_GENERATED = "torch._inductor.runtime.compile_tasks."


def watch(observer: LaunchObserver) -> None:
    hooks = _TritonHooks(observer)
    after_import("triton", hooks.install)
    if not observer.emulated:
        after_import("torch._inductor.runtime.triton_heuristics", hooks.watch_inductor)


class _TritonHooks:
    def __init__(self, observer: LaunchObserver) -> None:
        self._observer = observer
        self._compiled_with_tf32: set[str] = set()

    def install(self, triton: ModuleType) -> None:
        (self._emulate if self._observer.emulated else self._watch_gpu)(triton)
        self._notice_definitions(triton)
        self._announce_compiling(triton)
        Autotuning(self._observer, triton)

    def _watched(self, kernel: Any, launch: Callable[..., Any], *, tf32: bool) -> Callable[..., Any]:
        function = getattr(getattr(kernel.src, "fn", None), "fn", None)
        if _is_a_librarys(function):
            return launch
        name, code = kernel.name, getattr(function, "__code__", None)
        definition = {name: line_in(code.co_filename, code.co_firstlineno)} if code else {}

        def watched(*args: Any, **kwargs: Any) -> Any:
            self._observer.definitions |= definition
            return launch(*args, **kwargs) if self._observer.admit(name, tf32=tf32) else None

        return watched

    def _emulate(self, triton: ModuleType) -> None:
        from kprobe.worker.triton_cpu import driver

        driver.install(
            triton,
            lambda: self._observer.emulated_gpu,
            lambda kernel: self._watched(kernel, partial(self._observer.emulate, kernel), tf32=False),
        )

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
                with self._observer.while_compiling():  # its launcher is C
                    load(kernel)
                fields = vars(kernel)
                launcher = "_run" if "_run" in fields else "run"  # renamed in Triton 3.5
                fields[launcher] = self._watched(kernel, fields[launcher], tf32=_holds_tf32(kernel))

        compiled.__init__, compiled._init_handles = construct_and_note, load_and_watch
        self._observer.preparations.append(partial(self._start_driver, triton))

    def _start_driver(self, triton: ModuleType) -> None:
        """That compiles C, and hashes all of Triton. If it fails, the first launch will say so."""
        with suppress(Exception):
            if self._observer.defines_kernels:
                triton.runtime.driver.active.get_current_target()
                triton.runtime.cache.triton_key()

    def _notice_definitions(self, triton: ModuleType) -> None:
        construct = triton.JITFunction.__init__

        def construct_and_note(kernel: Any, fn: Any, *args: Any, **kwargs: Any) -> None:
            construct(kernel, fn, *args, **kwargs)
            self._observer.defines_kernels |= not _is_a_librarys(fn)

        triton.JITFunction.__init__ = construct_and_note

    def _announce_compiling(self, triton: ModuleType) -> None:
        compile_kernel = triton.compiler.compile

        def announced(*args: Any, **kwargs: Any) -> Any:
            with self._observer.while_compiling():
                return compile_kernel(*args, **kwargs)

        triton.compiler.compile = announced

    def watch_inductor(self, heuristics: ModuleType) -> None:
        """Under torch.compile, Inductor launches a copy of the candidate's kernel by means of its own."""
        run = heuristics.CachingAutotuner.run

        def run_watched(tuner: Any, *args: Any, **kwargs: Any) -> Any:
            if tuner.custom_kernel:
                name = tuner.fn.__name__
                if not self._observer.admit(name, tf32=name in self._compiled_with_tf32):
                    return None
            return run(tuner, *args, **kwargs)

        heuristics.CachingAutotuner.run = run_watched


def _is_a_librarys(function: Any) -> bool:
    """What torch.compile generates is loaded as a module of torch's, but so is what Helion makes of a user's kernel."""
    module = getattr(function, "__module__", None) or ""
    if module.startswith(_GENERATED):
        return "triton_heuristics" in function.__globals__
    return module.startswith(_LIBRARIES)


def _holds_tf32(kernel: Any) -> bool:
    return bool(_TF32_DOT.search(kernel.asm.get("ttir", "")))
