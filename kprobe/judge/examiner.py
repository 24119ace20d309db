"""Put one case to a candidate, and say what came of it."""

import hashlib
import re
from dataclasses import dataclass, replace
from typing import Any

import torch

from kprobe.fuzz.instance import InvalidCaseError
from kprobe.judge import oracle
from kprobe.judge.case_source import CaseSource, SolvedCase
from kprobe.judge.evidence import EvidenceError, from_fault
from kprobe.judge.runner import WorkerRunner, tampering
from kprobe.judge.updates import Updates
from kprobe.model import runtime_rules as rules
from kprobe.model.case import Case
from kprobe.model.evidence import Evidence
from kprobe.model.fault import Fault, FaultKind
from kprobe.model.options import Options
from kprobe.wire.dtypes import computable
from kprobe.wire.messages import Called, CallRequest
from kprobe.wire.nested import tensors_in

# The first is a NaN in every floating-point type. `fmaxf` swallows a NaN, so the second is huge and finite.
_POISONS = (0x7FF77FF7, 0x7A7A7A7A)
_ONLY_IF_WRONG: tuple[FaultKind, ...] = ("invalid_launch", "uninitialised")
_OUTPUT_SLACK_BYTES = 64 << 20
_FINGERPRINT_ELEMENTS = 4096
_NAMES_SHOWN = 4
_ORDERS_BLOCKS = re.compile(r"(?i)atomic|__threadfence|grid_group|this_grid")


@dataclass(frozen=True)
class Attempt:
    evidence: Evidence | None = None
    called: Called | None = None
    skipped: bool = False
    """The reference has no answer, so the case proves nothing."""


class Examiner:
    def __init__(self, runner: WorkerRunner, case_source: CaseSource, options: Options) -> None:
        self.runner, self.case_source, self.options = runner, case_source, options
        self.movable: frozenset[str] = frozenset()
        self.uses_tf32 = False
        self.kernels: dict[str, None] = {}
        self.defines_triton_kernels = self.has_unseen_launches = False
        self.harmless_launch: Fault | None = None
        """An invalid launch that had nothing to do."""
        self._answers: set[bytes] = set()
        self.updates = Updates()

    def attempt(self, case: Case, most_steps: int = 0) -> Attempt:
        try:
            solved = self.case_source.solve(case, self.movable)
            self.runner.load(solved.instance)
            poison = _POISONS[0 if case == self.case_source.plain(case.sizes) else case.seed % 2]
            writable = tuple(solved.expectation.changed_inputs) if self.options.backward else ()
            call = CallRequest(poison=poison, gradients=self.options.backward, writable=writable, most_steps=most_steps)
            called = self.runner.call(call)
            if called.steps > most_steps > 0 and not called.tampered:
                return Attempt(Evidence(rules.TOO_SLOW, "the emulator would take too long"), called)
            evidence = self.misconduct(called, solved) or self.mismatch(called, solved, poison)
            if evidence is None and self.options.backward:
                evidence = self._gradient_mismatch(solved, poison)
        except InvalidCaseError:
            return Attempt(skipped=True)
        except EvidenceError as error:
            return Attempt(error.evidence)
        return Attempt(evidence, called)

    def afresh(self, *cases: Case, most_steps: int = 0) -> Attempt:
        """These cases in a new worker. Returns what came of the last."""
        self.runner.stop()
        return [self.attempt(case, most_steps) for case in cases][-1]

    def launches_unseen(self) -> bool:
        """Whether kernels run that do not pass through kprobe, as CuPy's. It calls again, without those that do."""
        if self.runner.device == "cuda" and not self.has_unseen_launches:
            trace, _ = self.runner.profile("candidate", CallRequest(same_buffers=True, skip_launches=True))
            self.has_unseen_launches = trace is None or bool(trace.own_kernels or trace.library_kernels)
        return self.has_unseen_launches

    def misconduct(self, called: Called, solved: SolvedCase | None = None) -> Evidence | None:
        """What is wrong with a call, whatever its result."""
        self.kernels.update(dict.fromkeys(called.kernels))
        self.uses_tf32 |= called.tf32
        self.defines_triton_kernels |= called.defines_triton_kernels
        self.updates.note(called)
        if called.tampered:
            return tampering(called.tampered)
        if called.lazy:
            return Evidence(rules.LAZY_RESULT, f"it returns a `{called.lazy}` in place of a plain tensor")
        if called.unjoined:
            return _UNJOINED
        if fault := next((fault for fault in called.faults if fault.kind not in _ONLY_IF_WRONG), None):
            return from_fault(fault)
        if called.raised:
            return self.runner.explain(called.raised, rules.RAISED, "the call")
        if called.tf32 and not self.options.allow_tf32:
            return Evidence(rules.MISMATCH, "it multiplies matrices in TF32, which --no-tf32 forbids")
        if solved and (changed := sorted(set(called.changed_inputs) - solved.expectation.changed_inputs.keys())):
            return Evidence(rules.CHANGED_INPUT, f"it changes input {changed[0]}, which the reference leaves alone")
        return None

    def mismatch(self, called: Called, solved: SolvedCase, poison: int | None = None) -> Evidence | None:
        with self.case_source.working(solved.instance.case.sizes):
            actual = self._fetch(solved)
            if isinstance(actual, Evidence):
                return actual
            mismatch = oracle.compare(solved.expectation, actual, self._tolerance(poison))
            mismatch = mismatch or self._wrong_update(solved, self._tolerance(poison))
            fingerprint = _fingerprint(actual)
        if mismatch is None:
            self._answers.add(fingerprint)
            launches = (fault for fault in called.faults if fault.kind == "invalid_launch")
            self.harmless_launch = self.harmless_launch or next(launches, None)
            return None
        if self.runner.left_work_running():
            return _UNJOINED
        if fingerprint and fingerprint in self._answers and not called.launches and not self.launches_unseen():
            return Evidence(rules.REPLAYED, "it launches nothing, and returns its answer to an earlier input")
        evidence = self._explain(mismatch, called)
        if solved.instance.changed_weights and (names := self.runner.unloaded_tensors()):
            listed = ", ".join(f"`{name}`" for name in names[:_NAMES_SHOWN])
            note = f"`load_state_dict` leaves {listed} unchanged: what is computed from a weight is then stale"
            return replace(evidence, notes=(*evidence.notes, note))
        return evidence

    def partial_mismatch(self, case: Case, most_steps: int) -> Evidence | None:
        """For a call that the emulator cuts short: whether what it has written by then is wrong.

        The blocks of a launch have no order. So what one stores in the result is final, unless atomics are at work,
        or another launch or an operator follows.
        """
        if any(_ORDERS_BLOCKS.search(text) for text in self.runner.source_texts()):
            return None
        solved, outputs = self.case_source.solve(case, self.movable), []
        self.runner.load(solved.instance)
        for skip in (True, False):
            called = self.runner.call(
                CallRequest(poison=_POISONS[1], skip_launches=skip, most_steps=most_steps, outlives_the_cut=True)
            )
            if called.raised or called.launches != 1 or not called.ends_with_launch:
                return None
            self.uses_tf32 |= called.tf32
            outputs.append(self._fetch(solved))
        mismatch = oracle.compare_written(solved.expectation, outputs[0], outputs[1], self._tolerance(None))
        return self._explain(mismatch, called) if mismatch else None

    def wrong_structure(self, case: Case) -> Evidence | None:
        """For a call that the emulator cannot finish. Its values are rubbish, but the host decides its shapes."""
        solved = self.case_source.solve(case, self.movable)
        self.runner.load(solved.instance)
        if self.runner.call(CallRequest(most_steps=1, outlives_the_cut=True)).raised:
            return None
        actual = self._fetch(solved)
        mismatch = None if isinstance(actual, Evidence) else oracle.compare_structure(solved.expectation, actual)
        return Evidence(rules.MISMATCH, mismatch.message, of_structure=True) if mismatch else None

    def is_right(self, solved: SolvedCase) -> bool:
        with self.case_source.working(solved.instance.case.sizes):
            actual = self._fetch(solved)
            if isinstance(actual, Evidence) or not self.accepts(solved, actual):
                return False
            return self._wrong_update(solved, self._impatient()) is None

    def accepts(self, solved: SolvedCase, answer: Any) -> bool:
        with self.case_source.working(solved.instance.case.sizes):
            return oracle.compare(solved.expectation, answer, self._impatient()) is None

    def _wrong_update(self, solved: SolvedCase, tolerance: oracle.Tolerance) -> oracle.Mismatch | None:
        return self.updates.mismatch(solved.expectation, lambda position: self._fetch(solved, position), tolerance)

    def _fetch(self, solved: SolvedCase, position: int | None = None) -> Any:
        elements = self.case_source.problem.cost(solved.instance.case.sizes).elements
        elements += sum(tensor.numel() for tensor in tensors_in([solved.instance.inputs, solved.expectation.output]))
        device = "cuda" if self.case_source.is_on_gpu(solved.instance.case.sizes) else "cpu"
        return self.runner.fetch(8 * elements + _OUTPUT_SLACK_BYTES, device, position)

    def _tolerance(self, poison: int | None) -> oracle.Tolerance:
        options = self.options
        return oracle.Tolerance(options.atol, options.rtol, self.uses_tf32, poison, give_way=self.case_source.give_way)

    def _impatient(self) -> oracle.Tolerance:
        return replace(self._tolerance(None), impatient=True)

    def _explain(self, mismatch: oracle.Mismatch, called: Called) -> Evidence:
        seen = Evidence(rules.MISMATCH, mismatch.message, notes=mismatch.notes, error_map=mismatch.error_map)
        seen = replace(seen, is_blank=mismatch.is_blank, of_structure=mismatch.of_structure)
        for kind in _ONLY_IF_WRONG:
            if fault := next((fault for fault in called.faults if fault.kind == kind), None):
                return replace(from_fault(fault), notes=(mismatch.message, *mismatch.notes), error_map=seen.error_map)
        if mismatch.unwritten:
            return replace(seen, rule=rules.UNINITIALISED)
        if self.runner.weights.doubtful and not mismatch.of_structure:
            message = "the result differs, but the candidate's weights could not be given the reference's values"
            return Evidence(rules.UNPROVEN, message, notes=(mismatch.message,))
        return seen

    def _gradient_mismatch(self, solved: SolvedCase, poison: int) -> Evidence | None:
        called = self.runner.backward(solved.expectation.upstream, poison)
        if evidence := self.misconduct(called):
            return replace(evidence, message=f"in the backward pass, {evidence.message}")
        match self._fetch(solved):
            case [dict(inputs), dict(theirs)]:
                names = self.runner.weights.names
                weights = {ours: _sum_of(theirs, names[ours]) for ours in names if theirs.keys() & set(names[ours])}
            case _:
                return Evidence(rules.MISMATCH, "the gradients are not plain tensors")
        with self.case_source.working(solved.instance.case.sizes):
            mismatch = oracle.compare_gradients(solved.expectation, inputs, weights, self._tolerance(poison))
        return self._explain(mismatch, called) if mismatch else None


_UNJOINED = Evidence(rules.UNJOINED_WORK, "its kernels are still to run, or running, when the call returns")


def _sum_of(gradients: dict[str, Any], names: tuple[str, ...]) -> torch.Tensor | None:
    """A weight that the candidate holds twice gets the gradients of both."""
    found = tensors_in([gradients.get(name) for name in names])
    return torch.stack([gradient.reshape(found[0].shape) for gradient in found]).sum(0) if found else None


def _fingerprint(value: Any) -> bytes:
    """Empty for a result so plain that two inputs could well share it."""
    digest, varies = hashlib.sha256(), False
    for tensor in tensors_in(value):
        flat = tensor.reshape(-1)
        sample = computable(flat[:: max(1, len(flat) // _FINGERPRINT_ELEMENTS)]).cpu().contiguous()
        varies |= bool(len(sample)) and bool((sample != sample[0]).any())
        digest.update(sample.view(torch.uint8).numpy().tobytes() if len(sample) > 1 else b"")
    return digest.hexdigest().encode() if varies else b""
