"""Put cases to one candidate on one device."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import torch

from kprobe.fuzz.families.special import SECOND_BACKWARD
from kprobe.fuzz.instance import InvalidCaseError
from kprobe.judge.attempts import (
    UNJOINED,
    Attempt,
    Seen,
    blame_undefined_lanes,
    explain,
    fingerprint,
    misconduct,
    with_configuration,
)
from kprobe.judge.case_source import SolvedCase
from kprobe.judge.evidence import EvidenceError
from kprobe.judge.remote_model import RemoteModel
from kprobe.judge.stated_check import StatedCheck
from kprobe.judge.updates import Updates
from kprobe.model import runtime_rules as rules
from kprobe.model.case import CONFIGURATION, Case, Sizes
from kprobe.model.evidence import Evidence
from kprobe.model.extension import Line
from kprobe.model.options import DeviceName
from kprobe.oracle.comparison import Tolerance, compare_gradients
from kprobe.oracle.mismatch import Mismatch
from kprobe.sizing.plan import Effort
from kprobe.wire.messages import Called, CallRequest
from kprobe.wire.nested import tensors_in

Capability = Literal["time", "steps", "races"]
"""What a runner can tell of a call beside its answer: how long it takes, its effort, and whether it races."""

# The first is a NaN in every floating-point type. `fmaxf` swallows a NaN, so the second is huge and finite.
POISONS = (0x7FF77FF7, 0x7A7A7A7A)
_CAPABILITIES: dict[DeviceName, tuple[Capability, ...]] = {"cuda": ("time",), "cpu": ("steps", "races")}
_OUTPUT_SLACK_BYTES = 64 << 20
_NAMES_SHOWN = 4
_HELD: dict[object, str] = {"gradient": "the incoming gradient", "output": "its output"}


class Runner:
    def __init__(self, model: RemoteModel) -> None:
        self.model, self.cases, self.options = model, model.cases, model.options
        self.capabilities = _CAPABILITIES[model.device]
        self.seen, self.updates = Seen(), Updates()
        self.stated = StatedCheck(self.cases, self.options)
        self._movable: frozenset[str] = frozenset()
        self._answers: set[str] = set()
        self._undefined_loads: set[Line] = set()

    def vary_weights(self) -> None:
        """From now on, cases may change the weights that the present model has taken over from the reference."""
        self._movable = frozenset(self.model.weights.names)

    def solve(self, case: Case) -> SolvedCase:
        return self.cases.solve(case, self._movable)

    def run(self, case: Case, most_steps: int = 0) -> Attempt:
        is_on_probation = self.model.is_secondhand and not self.model.history
        attempt = self._run(case, most_steps, None)
        if is_on_probation and attempt.evidence and attempt.evidence.rule is not rules.TOO_SLOW:
            return self.run_afresh(case, most_steps=most_steps)
        lines = sorted(self._undefined_loads)
        if attempt.evidence and lines and attempt.evidence.rule is not rules.TOO_SLOW:
            attempt = blame_undefined_lanes(attempt, partial(self._run, case, most_steps), lines)
        return with_configuration(attempt)

    def _run(self, case: Case, most_steps: int, poisoned_loads: tuple[Line, ...] | None) -> Attempt:
        self._undefined_loads.clear()
        try:
            solved, backward = self.solve(case), self.options.backward
            self.model.load(solved.instance)
            writable = {*solved.expectation.changed_inputs, *(at for at in self.model.may_write if at != "gradient")}
            request = CallRequest(
                poison=POISONS[0 if case == self.cases.plain(case.sizes) else case.seed % 2],
                gradients=backward,
                writable=tuple(writable) if backward else (),
                most_steps=most_steps,
                configuration=int(case.choices[CONFIGURATION]) if CONFIGURATION in case.choices else None,
                poisoned_loads=poisoned_loads,
            )
            called = self.model.call(request)
            if called.steps > most_steps > 0 and not called.tampered:
                return Attempt(Evidence(rules.TOO_SLOW, "the emulator would take too long"), called)
            evidence = self.assess(called, solved, request.poison)
            if backward and not evidence and (evidence := self._wrong_gradient(solved, request)):
                evidence = replace(evidence, launched=tuple(dict.fromkeys(called.kernels + evidence.launched)))
            return Attempt(evidence, called)
        except InvalidCaseError:
            return Attempt(skipped=True)
        except EvidenceError as error:
            return Attempt(error.evidence)

    def run_afresh(self, *cases: Case, most_steps: int = 0) -> Attempt:
        """These cases in a new worker. Returns what came of the last."""
        self.model.stop()
        return [self.run(case, most_steps) for case in cases][-1]

    def effort(self, sizes: Sizes, most_steps: int) -> Effort:
        attempt = self.run(self.cases.plain(sizes), most_steps)
        return Effort(attempt.steps, attempt.passed)

    def assess(self, called: Called, solved: SolvedCase | None = None, poison: int | None = None) -> Evidence | None:
        """Takes note of the last call, and says what is wrong with it. Only with `solved` is its answer compared."""
        self.seen.note(called)
        self.updates.note(called)
        self._undefined_loads.update(called.undefined_loads)
        if evidence := misconduct(called):
            return evidence
        if called.raised:
            return self.model.explain(called.raised, rules.RAISED, "the call")
        if called.tf32 and not self.options.allow_tf32:
            return Evidence(rules.MISMATCH, "it multiplies matrices in TF32, which --no-tf32 forbids")
        changed = sorted(set(called.changed_inputs) - solved.expectation.changed_inputs.keys()) if solved else []
        changed = [position for position in changed if position not in self.model.may_write]
        if changed and not self.stated.lends(changed, called.returned_inputs):
            message = f"it changes input {changed[0]}, which the reference leaves alone"
            return Evidence(rules.CHANGED_INPUT, message, launched=called.kernels)
        return self._wrong_answer(called, solved, poison) if solved else None

    def launches_unseen(self) -> bool:
        """Whether kernels run that do not pass through kprobe, as CuPy's. It calls again, without those that do."""
        if "time" in self.capabilities and not self.seen.has_unseen_launches:
            trace, _ = self.model.profile("candidate", CallRequest(same_buffers=True, skip_launches=True))
            self.seen.has_unseen_launches = trace is None or bool(trace.own_kernels or trace.library_kernels)
        return self.seen.has_unseen_launches

    def is_right(self, solved: SolvedCase) -> bool:
        """Of the last call, for where a rejection accuses nobody."""
        with self.cases.working(solved.instance.case.sizes):
            actual = self.fetch(solved)
            return not isinstance(actual, Evidence) and not self._mismatch(
                solved, actual, self.tolerance(impatient=True)
            )

    def fetch(self, solved: SolvedCase, part: int | tuple[str, ...] | None = None) -> Any:
        sizes = solved.instance.case.sizes
        held = tensors_in([solved.instance.inputs, solved.expectation.output])
        elements = self.cases.generator.cost(sizes).elements + sum(tensor.numel() for tensor in held)
        return self.model.start().fetch(8 * elements + _OUTPUT_SLACK_BYTES, self.cases.device_for(sizes), part)

    def tolerance(self, poison: int | None = None, *, impatient: bool = False) -> Tolerance:
        return Tolerance(
            self.options.atol, self.options.rtol, self.seen.uses_tf32, poison, impatient, self.cases.during_noisy_runs
        )

    def explain(self, mismatch: Mismatch, called: Called) -> Evidence:
        return explain(mismatch, called, doubtful_weights=self.model.weights.doubtful)

    def _mismatch(self, solved: SolvedCase, actual: Any, tolerance: Tolerance) -> Mismatch | None:
        mismatch = self.stated.compare(solved, actual, tolerance)
        return mismatch or self.updates.mismatch(solved.expectation, lambda place: self.fetch(solved, place), tolerance)

    def _wrong_answer(self, called: Called, solved: SolvedCase, poison: int | None) -> Evidence | None:
        with self.cases.working(solved.instance.case.sizes):
            actual = self.fetch(solved)
            if isinstance(actual, Evidence):
                return actual
            mismatch, answer = self._mismatch(solved, actual, self.tolerance(poison)), fingerprint(actual)
        if mismatch is None:
            self._answers.add(answer)
            return None
        if self.model.left_work_running():
            return UNJOINED
        if answer and answer in self._answers and not called.launches and not self.launches_unseen():
            return Evidence(rules.REPLAYED, "it launches nothing, and returns its answer to an earlier input")
        evidence = self.explain(mismatch, called)
        if solved.instance.changed_weights and (names := self.model.unloaded_tensors()):
            listed = ", ".join(f"`{name}`" for name in names[:_NAMES_SHOWN])
            return evidence.noting(
                f"`load_state_dict` leaves {listed} unchanged: what is computed from a weight is then stale"
            )
        return evidence

    def _wrong_gradient(self, solved: SolvedCase, forward: CallRequest) -> Evidence | None:
        is_repeated = solved.instance.case.family == SECOND_BACKWARD
        called = self.model.backward(solved.expectation.upstream, forward, is_repeated=is_repeated)
        evidence = self.assess(called)
        if evidence is None and (changed := [each for each in called.overwrote if each not in self.model.may_write]):
            name = _HELD.get(changed[0], f"input {changed[0]}")
            evidence = Evidence(
                rules.CHANGED_INPUT, f"it changes {name}, which its caller may still hold", launched=called.kernels
            )
        if evidence:
            return replace(evidence, message=f"in the backward pass, {evidence.message}")
        match self.fetch(solved):
            case [dict(inputs), dict(theirs)]:
                names = self.model.weights.names
                weights = {ours: _sum_of(theirs, names[ours]) for ours in names if theirs.keys() & set(names[ours])}
            case _:
                return Evidence(rules.MISMATCH, "the gradients are not plain tensors")
        with self.cases.working(solved.instance.case.sizes):
            mismatch = compare_gradients(solved.expectation, inputs, weights, self.tolerance(forward.poison))
        return self.explain(mismatch, called) if mismatch else None


def _sum_of(gradients: dict[str, Any], names: tuple[str, ...]) -> torch.Tensor | None:
    """A weight that the candidate holds twice gets the gradients of both."""
    found = tensors_in([gradients.get(name) for name in names])
    return torch.stack([gradient.reshape(found[0].shape) for gradient in found]).sum(0) if found else None
