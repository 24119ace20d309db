"""Calls that follow one another as a benchmark's do, but never twice on the same content unless that is the test."""

import random
import secrets
import time
from collections.abc import Callable
from dataclasses import replace

import torch
from msgspec.structs import replace as changed

from kprobe.fuzz.instance import Instance, InvalidCaseError
from kprobe.judge.case_source import CaseSource
from kprobe.judge.evidence import EvidenceError
from kprobe.judge.examiner import Attempt, Examiner
from kprobe.model import runtime_rules as rules
from kprobe.model.case import REPEATED_CALLS, Case, Sizes
from kprobe.model.evidence import Evidence
from kprobe.wire.messages import Called, CallRequest, Patch

LONG_RUN = 260
FEWEST_CALLS = 4
_HELD_CALLS = 12
_ALL_CHECKED = 64
_CHECKED_SHARE = 1 / 8
_MOST_CALLS = 2100
_SECONDS_FOR_MORE = 0.5
_POOL = 4
_LARGE_ELEMENTS = 100_000_000
_PATCHED_ELEMENTS = 4
_SPARE_VALUES = 256


class Rotation:
    """Inputs from seeds that the candidate cannot know, with a few elements changed for each call."""

    def __init__(self, case_source: CaseSource, sizes: Sizes, *, frugal: bool = False) -> None:
        """A frugal rotation keeps to one set of inputs in one set of buffers, since more would not fit."""
        self.pool = [
            case_source.materialise(with_secret_seed(case_source.plain(sizes))) for _ in range(1 if frugal else _POOL)
        ]
        self._frugal = frugal
        self._random = random.SystemRandom()
        self._slot = 0
        self._spare = [
            {index: self._sample(instance.inputs[index]) for index in _patchable(instance)} for instance in self.pool
        ]

    def next_call(self, *, may_repeat: bool = False) -> CallRequest:
        """New values or the last ones, in new buffers or the last ones."""
        if self._random.random() < 0.5:
            self._slot = self._random.randrange(len(self.pool))
        patched = {} if may_repeat and self._random.random() < 0.3 else self._spare[self._slot]
        patches = tuple(self._patch(index, values) for index, values in patched.items())
        return CallRequest(self._slot, patches, same_buffers=self._frugal or self._random.random() < 0.6)

    def instance(self, call: CallRequest) -> Instance:
        inputs = list(self.pool[call.slot].inputs)
        for patch in call.patches:
            inputs[patch.input] = tensor = inputs[patch.input].clone()
            tensor.view(-1)[list(patch.positions)] = tensor.new_tensor(patch.values)
        return replace(self.pool[call.slot], inputs=inputs)

    def _sample(self, tensor: torch.Tensor) -> list[float]:
        return tensor.view(-1)[self._random.choices(range(tensor.numel()), k=_SPARE_VALUES)].tolist()

    def _patch(self, index: int, values: list[float]) -> Patch:
        size = self.pool[self._slot].inputs[index].numel()
        positions = self._random.sample(range(size), min(size, _PATCHED_ELEMENTS))
        return Patch(index, tuple(positions), tuple(self._random.choices(values, k=len(positions))))


def is_large(case_source: CaseSource, sizes: Sizes) -> bool:
    return case_source.problem.cost(sizes).elements > _LARGE_ELEMENTS


def with_secret_seed(case: Case) -> Case:
    return changed(case, seed=secrets.randbits(62))


def _patchable(instance: Instance) -> list[int]:
    tensors = {index: instance.inputs[index] for index in instance.free_inputs}
    storages = [value.untyped_storage().data_ptr() for value in instance.inputs if isinstance(value, torch.Tensor)]
    return [
        index
        for index, tensor in tensors.items()
        if tensor.element_size() > 1
        if tensor.numel() and tensor.is_contiguous() and storages.count(tensor.untyped_storage().data_ptr()) == 1
    ]


def check_call(examiner: Examiner, rotation: Rotation, call: CallRequest, called: Called) -> Evidence | None:
    try:
        solved = examiner.case_source.answer(rotation.instance(call))
    except InvalidCaseError:
        return examiner.misconduct(called)
    return examiner.misconduct(called, solved) or examiner.mismatch(called, solved)


def stopped_launching(examiner: Examiner, number: int) -> Evidence | None:
    """For a call that launched nothing, where an earlier one did."""
    message = f"it launches its kernels at first, but none in call {number} on the same shapes"
    return None if examiner.launches_unseen() else Evidence(rules.REPLAYED, message)


class LongRun:
    def __init__(self, examiner: Examiner, sizes: Sizes) -> None:
        self._examiner, self._sizes = examiner, sizes
        self.calls = 0
        self.overwrites_results = False

    def make(self, calls: int, is_late: Callable[[], bool]) -> Evidence | None:
        """That many calls, and more while they are cheap. It may end early only after the first few."""
        try:
            evidence = self._call_until_failure(calls, is_late)
        except EvidenceError as error:
            evidence = error.evidence
        note = f"in call {self.calls} of a run of repeated calls"
        return evidence and replace(evidence, notes=(*evidence.notes, note))

    def _call_until_failure(self, calls: int, is_late: Callable[[], bool]) -> Evidence | None:
        examiner, case_source = self._examiner, self._examiner.case_source
        rotation = Rotation(case_source, self._sizes, frugal=is_large(case_source, self._sizes))
        for slot, instance in enumerate(rotation.pool):
            examiner.runner.load(instance, slot)
        launches_at_first, enough = 0, time.monotonic() + _SECONDS_FOR_MORE
        for number in range(1, _MOST_CALLS + 1):
            self.calls = number
            is_last = number == _MOST_CALLS or (number >= calls and time.monotonic() > enough)
            is_last |= number >= FEWEST_CALLS and is_late()
            is_checked = number <= _ALL_CHECKED or is_last or secrets.SystemRandom().random() < _CHECKED_SHARE
            call = rotation.next_call(may_repeat=number > FEWEST_CALLS)
            # A reference that keeps state may hand that out, and overwrite it too.
            if not case_source.keeps_state and (number <= _HELD_CALLS or is_last):
                call = changed(call, result="hold" if number == 1 else "check_held")
            called = examiner.runner.call(call)
            self.overwrites_results |= called.overwrote_result
            launches_at_first = called.launches if number == 1 else launches_at_first
            evidence = check_call(examiner, rotation, call, called) if is_checked else examiner.misconduct(called)
            if not evidence and launches_at_first and not called.launches:
                evidence = stopped_launching(examiner, number)
            if evidence or is_last:
                return evidence
        return None


def repeat_until_failure(examiner: Examiner, case: Case) -> Attempt:
    """For a case that stands for a long run which failed. Skipped if there is no time for as many calls again."""
    run, calls = LongRun(examiner, case.sizes), int(case.choices[REPEATED_CALLS])
    until = time.monotonic() + examiner.options.timeout
    evidence = run.make(2 * calls + _HELD_CALLS, lambda: time.monotonic() > until)
    return Attempt(evidence, skipped=evidence is None and run.calls < calls)
