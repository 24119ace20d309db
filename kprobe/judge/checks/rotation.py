"""Calls that follow one another as a benchmark's do, but never twice on the same content unless that is the test."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from kprobe.fuzz.instance import Instance, InvalidCaseError
from kprobe.judge.case_source import CaseSource
from kprobe.judge.runner import Runner
from kprobe.model import runtime_rules as rules
from kprobe.model.case import Sizes
from kprobe.model.evidence import Evidence
from kprobe.wire.messages import Called, CallRequest, Patch

_POOL = 4
_PATCHED_ELEMENTS = 4
_SPARE_VALUES = 256


class Rotation:
    """Inputs from seeds that the candidate cannot know, with a few elements changed for each call."""

    def __init__(self, cases: CaseSource, sizes: Sizes) -> None:
        self._frugal = cases.is_large(sizes)  # one set of inputs in one set of buffers, since more would not fit
        self.pool = [cases.secret(sizes) for _ in range(1 if self._frugal else _POOL)]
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

    @contextmanager
    def patched(self, call: CallRequest) -> Iterator[Instance]:
        """The inputs that this call had. They are changed in place, since a copy may take gigabytes."""
        instance = self.pool[call.slot]
        with ExitStack() as stack:
            for patch in call.patches:
                flat, positions = instance.inputs[patch.input].detach().view(-1), list(patch.positions)
                stack.callback(flat.__setitem__, positions, flat[positions])
                flat[positions] = flat.new_tensor(patch.values)
            yield instance

    def _sample(self, tensor: torch.Tensor) -> list[float]:
        quick = random.Random(self._random.getrandbits(128))  # the system's takes a call to the kernel for each draw
        return tensor.view(-1)[quick.choices(range(tensor.numel()), k=_SPARE_VALUES)].tolist()

    def _patch(self, index: int, values: list[float]) -> Patch:
        size = self.pool[self._slot].inputs[index].numel()
        positions = self._random.sample(range(size), min(size, _PATCHED_ELEMENTS))
        return Patch(index, tuple(positions), tuple(self._random.choices(values, k=len(positions))))


def _patchable(instance: Instance) -> list[int]:
    tensors = {index: instance.inputs[index] for index in instance.free_inputs}
    storages = [value.untyped_storage().data_ptr() for value in instance.inputs if isinstance(value, torch.Tensor)]
    return [
        index
        for index, tensor in tensors.items()
        if tensor.element_size() > 1
        if tensor.numel() and tensor.is_contiguous() and storages.count(tensor.untyped_storage().data_ptr()) == 1
    ]


def check_call(runner: Runner, rotation: Rotation, call: CallRequest, called: Called) -> Evidence | None:
    with rotation.patched(call) as instance:
        try:
            solved = runner.cases.answer(instance)
        except InvalidCaseError:
            return runner.assess(called)
        return runner.assess(called, solved)


def stopped_launching(runner: Runner, number: int) -> Evidence | None:
    """For a call that launched nothing, where an earlier one did."""
    message = f"it launches its kernels at first, but none in call {number} on the same shapes"
    return None if runner.launches_unseen() else Evidence(rules.REPLAYED, message)
