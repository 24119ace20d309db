"""Establish that the candidate has kernels that run and matter, and hold that against the policy."""

import re
from collections.abc import Sequence
from functools import partial

from kprobe.emulator.text import CppText
from kprobe.fuzz.instance import InvalidCaseError
from kprobe.judge.answer_tracer import AnswerTracer
from kprobe.judge.deciding_sizes import BatchSizes
from kprobe.judge.evidence import EvidenceError, from_build_failure
from kprobe.judge.examiner import Examiner
from kprobe.model import runtime_rules as rules
from kprobe.model.case import Case
from kprobe.model.evidence import Evidence
from kprobe.model.extension import Built
from kprobe.model.options import Mode
from kprobe.model.result import Provenance
from kprobe.policy.confirmation import OnlyAtOtherSizes, Unproven, confirm
from kprobe.policy.observations import Observations, Remark, Sighting
from kprobe.wire.messages import Called, CallRequest

_NO_LAUNCH = "no kernel of its own runs on the problem's own input"
_LAUNCH = re.compile(r"<<\s*<|[lL]aunch|KernelNode")
_MODE_NAMES: dict[Mode, str] = {"train": "training", "eval": "eval"}


class ProvenanceCheck:
    def __init__(self, examiner: Examiner, observations: Observations, deciding: BatchSizes) -> None:
        self._examiner, self._observations, self._deciding = examiner, observations, deciding
        self._runner = examiner.runner

    def establish(self, first: Called, cases: Sequence[Case]) -> Provenance:
        """`first` is the call on the plain case, which opens `cases`, and whose inputs the worker still holds."""
        examiner, observations, plain = self._examiner, self._observations, cases[0]
        libraries = () if first.launches else self._look_for_other_launches(plain)
        if libraries is None:
            return Provenance()
        reference = examiner.case_source.operators(plain.sizes)
        tracer = AnswerTracer(examiner, reference, can_skip=first.launches > 0)
        evidence = tracer.run_unwatched(plain) if tracer.can_skip else None
        if evidence := tracer.run(cases) or evidence:
            observations.sightings.append(Sighting(evidence))
        if tracer.is_traced or not first.launches:
            observations.unfinished.discard("provenance")
        if examiner.has_unseen_launches:
            observations.note_gap("whether its answer needs its kernels, whose launches kprobe cannot leave out")
        if first.launches:
            self._runner.stop()  # what it keeps from a call without launches would spoil later ones
        linked = (name for built in self._runner.built() for name in built.vendor_libraries)
        replaced = tuple(name for name in reference.names if name not in tracer.operators)
        found = Provenance(
            tuple(examiner.kernels), tuple(dict.fromkeys(linked)) or libraries, replaced, tracer.operators
        )
        if not evidence:
            self._apply_policy(found)
        return found

    def trace_a_smaller_size(self, cases: Sequence[Case], found: Provenance) -> None:
        """Huge tensors cannot be followed. Where the same kernels run at a smaller size, that shows what they add."""
        examiner = self._examiner
        attempt = examiner.attempt(cases[0])
        if (
            attempt.called
            and not attempt.evidence
            and found.kernels
            and set(attempt.called.kernels) == set(found.kernels)
        ):
            evidence = AnswerTracer(examiner, examiner.case_source.operators(cases[0].sizes), can_skip=True).run(cases)
            if evidence and evidence.rule is rules.TOKEN_KERNEL:
                self._observations.sightings.append(Sighting(evidence))
            self._runner.stop()

    def _look_for_other_launches(self, plain: Case) -> tuple[str, ...] | None:
        """Prebuilt libraries, CuPy and cuBLAS launch without passing through kprobe. Only the profiler sees them.

        Returns the libraries' kernels; or None, once it has noted why nothing was launched.
        """
        runner, failure = self._runner, self._runner.build_failure()
        limit = from_build_failure(failure) if failure and failure.blame != "candidate" else None
        if runner.device == "cpu" and runner.libraries:
            limit = Evidence(rules.UNSUPPORTED, "its kernels are in a prebuilt library, which the emulator cannot run")
        if runner.device == "cuda" and not limit:
            trace, _ = runner.profile("candidate", CallRequest())
            if trace is None:
                limit = Evidence(rules.MACHINE_FAULT, "no launch was seen, but the profiler records nothing here")
            elif trace.own_kernels or trace.library_kernels:
                self._examiner.kernels.update(dict.fromkeys(trace.own_kernels))
                self._examiner.has_unseen_launches = True
                return trace.library_kernels
        notes = (f"a build failed: {failure.diagnostics[0].message}",) if failure else ()
        self._observations.sightings.append(Sighting(limit) if limit else self._no_launch(plain, notes))
        return None

    def _no_launch(self, plain: Case, notes: tuple[str, ...]) -> Sighting:
        evidence = Evidence(rules.NO_KERNEL, _NO_LAUNCH, notes=notes)
        if not self._may_launch():
            return Sighting(evidence)
        mode = self._examiner.case_source.problem.mode
        other: Mode = "eval" if mode == "train" else "train"
        if self._launches(plain, other) is None:
            message = f"its kernels run only in {_MODE_NAMES[other]} mode, and it is judged in {_MODE_NAMES[mode]} mode"
            # Modules start in training mode, so eval mode is kprobe's choice unless the user made it.
            is_our_choice = mode == "eval" and self._examiner.options.mode is None
            notes = (*notes, f"--mode {other} judges those kernels")
            return Sighting(Evidence(rules.UNPROVEN if is_our_choice else rules.NO_KERNEL, message, notes=notes))
        outcome = confirm(plain, evidence, self._deciding, partial(self._launches, mode=None))
        if isinstance(outcome, OnlyAtOtherSizes):
            outcome = Unproven("its kernels run at the declared size, which is out of this device's reach")
        return Sighting(evidence, plain, outcome)

    def _launches(self, case: Case, mode: Mode | None) -> Evidence | None:
        """The policy's `Rerun`. A call that launches nothing is all PyTorch's, so it needs no emulation."""
        self._runner.mode = mode
        self._runner.discard_model()
        try:
            self._runner.load(self._examiner.case_source.materialise(case))
            called = self._runner.call(CallRequest(most_steps=1))
        except (EvidenceError, InvalidCaseError) as error:
            return Evidence(rules.UNPROVEN, str(error))
        finally:
            self._runner.mode = None
            self._runner.discard_model()
        if called.raised and not called.launches:
            return Evidence(rules.UNPROVEN, f"the call raises {called.raised.kind}")
        return None if called.launches else Evidence(rules.NO_KERNEL, _NO_LAUNCH)

    def _may_launch(self) -> bool:
        """Whether any input could lead to a launch."""
        built = (request for request, outcome in self._runner.builds if isinstance(outcome, Built))
        codes = [CppText(source.text).code for request in built for source in request.sources]
        in_cuda = any("__global__" in code for code in codes) and any(map(_LAUNCH.search, codes))
        return in_cuda or self._examiner.defines_triton_kernels

    def _apply_policy(self, provenance: Provenance) -> None:
        policy, observations = self._examiner.options.policy, self._observations
        if provenance.libraries and not provenance.kernels:
            message = "it has no kernel of its own, and leaves the work to " + ", ".join(provenance.libraries[:3])
            if policy == "any":
                observations.remarks.append(Remark(Evidence(rules.LIBRARY_ONLY, message), "warning"))
            else:
                observations.sightings.append(Sighting(Evidence(rules.POLICY, message)))
        elif policy == "all" and (others := provenance.left + provenance.libraries):
            message = "it leaves work to " + ", ".join(f"`{name}`" for name in others)
            observations.sightings.append(Sighting(Evidence(rules.POLICY, message)))
