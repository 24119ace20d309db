"""A workload's cases with the reference's answers, computed once for all its candidates."""

import os
import secrets
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import torch

from kprobe.fuzz.case_generator import CaseGenerator
from kprobe.fuzz.instance import Instance, InvalidCaseError
from kprobe.fuzz.reference import line_in
from kprobe.fuzz.special_cases import SpecialCases
from kprobe.judge.evidence import EvidenceError
from kprobe.judge.gpu_lock import GpuLock
from kprobe.model import runtime_rules as rules
from kprobe.model.case import CONFIGURATION, Case, Sizes
from kprobe.model.evidence import Evidence
from kprobe.model.problem import Problem, Workload
from kprobe.model.weights import WeightInfo
from kprobe.oracle.expectation import Expectation, expect
from kprobe.sizing.budgets import ON_CPU
from kprobe.wire.gpu_memory import release_gpu_memory
from kprobe.wire.jobs import JudgeConfig
from kprobe.wire.kept_draws import KeptDraws
from kprobe.wire.nested import tensors_in
from kprobe.wire.operators import OperatorLog
from kprobe.wire.state import keeps_state
from kprobe.wire.weights import describe_weights

_CACHE_SHARE = 4
_LARGE_ELEMENTS = 100_000_000


class SolvedCase(NamedTuple):
    instance: Instance
    expectation: Expectation


class ModelSpec(NamedTuple):
    """What a worker needs to construct a model at some sizes, and how the reference comes out there."""

    init_inputs: list[Any]
    sized_globals: dict[str, Any]
    weights: list[WeightInfo]
    kept_draws: str
    """The folder, if the model is large enough to need it."""


class CaseSource:
    def __init__(self, problem: Problem, workload: Workload, config: JudgeConfig, lock: GpuLock | None) -> None:
        self.options = options = problem.applied_to(config.options)
        self._has_gpu, self._needs_gpu = config.gpu is not None, False
        self._lock = lock
        self._room = config.memory // _CACHE_SHARE // len(problem.workloads)
        self._solved: dict[tuple[bytes, frozenset[str]], SolvedCase] = {}
        self._last_on_gpu: tuple[tuple[bytes, frozenset[str]], SolvedCase] | None = None
        self._model_specs: dict[bytes, ModelSpec] = {}
        self._operators: OperatorLog | None = None
        self.problem = problem
        self.generator = CaseGenerator(problem, workload, mode=options.mode, precision=options.precision)
        if lock:
            self.generator.materialiser.while_constructing = lock.released
        self._kept_draws = config.kept_draws
        if config.kept_draws:
            self.generator.materialiser.drawing = partial(KeptDraws, config.kept_draws, config.room_for_draws)
        self.special = SpecialCases(self.generator)
        self._plain = self.generator.plan(1, options.seed, {})[0]
        self._declared_is_finite: bool | None = None
        self.keeps_state = False
        self.computed_buffers: frozenset[str] = frozenset()
        self.weakness: str | None = None
        self.output_bytes = 0
        """At the declared size, once that has been solved."""

    def check_reference(self, sizes: Sizes) -> None:
        """Raises `EvidenceError` unless the reference answers its own input."""
        if self._declared_is_finite is None:
            try:
                self._declared_is_finite = self.solve(self.plain(sizes)).expectation.finite
            except InvalidCaseError as error:
                if self._has_gpu and not self.is_on_gpu(sizes):
                    self._needs_gpu = True  # as a product of 4-bit floats does, at any size
                    self.check_reference(sizes)
                    return
                raise EvidenceError(_reference_failure(error, self.problem.reference.path)) from error
            self.keeps_state = self._shows_state(sizes)
            self.computed_buffers = self.generator.materialiser.computed_buffers(sizes)

    def _shows_state(self, sizes: Sizes) -> bool:
        instance = self.materialise(self.plain(sizes))
        with self.working(sizes), torch.no_grad():
            try:
                return keeps_state(instance.model, lambda: instance.model(*instance.inputs))
            except Exception:  # a second call may find its cache full
                return True

    def why_unanswered(self, case: Case) -> Evidence:
        try:
            self.solve(case)
        except InvalidCaseError as error:
            return _reference_failure(error, self.problem.reference.path)
        return Evidence(rules.MACHINE_FAULT, "the reference fails only at times", may_pass=True)

    def plain(self, sizes: Sizes) -> Case:
        """The reference's own draws, with its seeded weights."""
        return msgspec.structs.replace(self._plain, sizes=sizes)

    def secret(self, sizes: Sizes) -> Instance:
        """The same, from a seed that no candidate can know."""
        return self.materialise(msgspec.structs.replace(self.plain(sizes), seed=secrets.randbits(62)))

    def is_on_gpu(self, sizes: Sizes) -> bool:
        return self._has_gpu and (self._needs_gpu or self.generator.cost(sizes).times_over(ON_CPU) > 1)

    def is_large(self, sizes: Sizes) -> bool:
        return self.generator.cost(sizes).elements > _LARGE_ELEMENTS

    def device_for(self, sizes: Sizes) -> str:
        return "cuda" if self.is_on_gpu(sizes) else "cpu"

    def get_ready_for(self, sizes: Sizes) -> None:
        """Making a context takes seconds, for which no other job should have to wait."""
        if self.is_on_gpu(sizes) and not torch.cuda.is_initialized():
            torch.cuda.synchronize()

    def working(self, sizes: Sizes) -> AbstractContextManager[None]:
        self.get_ready_for(sizes)
        return self._lock.shared() if self._lock and self.is_on_gpu(sizes) else nullcontext()

    def during_noisy_runs(self) -> None:
        """They take long, and much memory."""
        if self._lock:
            self._lock.double_memory()
            self._lock.give_way()

    def materialise(self, case: Case, movable: frozenset[str] = frozenset()) -> Instance:
        with self.working(case.sizes):
            return self.generator.materialise(case, movable=movable, device=self.device_for(case.sizes))

    def answer(self, instance: Instance, *, backward: bool = False) -> SolvedCase:
        with self.working(instance.case.sizes):
            expectation = expect(instance, backward=backward, declared_is_finite=self._must_be_finite(instance.case))
        return SolvedCase(instance, expectation)

    def solve(self, case: Case, movable: frozenset[str] = frozenset()) -> SolvedCase:
        """Raises `InvalidCaseError` where the reference has no answer."""
        if case == self.plain(case.sizes):
            movable = frozenset()
        if CONFIGURATION in case.choices:  # which is nothing to the reference
            choices = {name: value for name, value in case.choices.items() if name != CONFIGURATION}
            case = msgspec.structs.replace(case, choices=choices)
        key = msgspec.msgpack.encode(case), movable
        if key in self._solved:
            return self._solved[key]
        if self._last_on_gpu and self._last_on_gpu[0] == key:
            return self._last_on_gpu[1]
        self._last_on_gpu = None
        solved = self.answer(self.materialise(case, movable), backward=self.options.backward)
        if case == self.plain({}):
            self.weakness = solved.expectation.weakness
            self.output_bytes = sum(tensor.nbytes for tensor in tensors_in(solved.expectation.output))
        if self.is_on_gpu(case.sizes):
            self._last_on_gpu = key, solved
        # Every candidate goes through the cases in the same order, so evicting the oldest would never give a hit.
        elif (size := solved.expectation.nbytes) <= self._room:
            self._solved[key] = solved
            self._room -= size
        return solved

    def _must_be_finite(self, case: Case) -> bool:
        """A result that is not finite counts only where the reference's own input gives one too."""
        return bool(self._declared_is_finite) and case != self.plain({})

    def release_gpu_memory(self) -> None:
        self._last_on_gpu = None
        self.generator.materialiser.forget_large_model()
        if torch.cuda.is_initialized():
            torch._C._cuda_clearCublasWorkspaces()  # one that was cut from a huge block would keep all of that
            release_gpu_memory()

    def model_spec(self, sizes: Sizes) -> ModelSpec:
        key = msgspec.msgpack.encode(sizes, order="sorted")
        if key not in self._model_specs:
            plain = self.plain(sizes)
            held = self._last_on_gpu[1].instance if self._last_on_gpu else None
            instance = held if held and held.case == plain else self.materialise(plain)
            weights = describe_weights(instance.model)
            draws = self._kept_draws if self.generator.materialiser.has_large_weights(sizes) else ""
            self._model_specs[key] = ModelSpec(
                instance.init_inputs, self.generator.reference.globals_at(sizes), weights, draws
            )
        return self._model_specs[key]

    def operators(self, sizes: Sizes) -> OperatorLog:
        if self._operators is None:
            instance = self.materialise(self.plain(sizes))
            with self.working(sizes), torch.no_grad(), OperatorLog() as log:
                instance.model(*instance.inputs)
            self._operators = log
        return self._operators


def _reference_failure(error: InvalidCaseError, path: Path) -> Evidence:
    if isinstance(error.__cause__, torch.cuda.OutOfMemoryError):
        return Evidence(rules.MACHINE_FAULT, "the GPU's memory ran out while the reference was running", may_pass=True)
    line = line_in(str(path), error.__cause__)
    return Evidence(rules.REFERENCE_FAILED, str(error), notes=(f"at {os.path.relpath(path)}:{line}",) if line else ())
