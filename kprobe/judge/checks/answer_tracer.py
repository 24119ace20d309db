"""Ask where the answer came from: from the candidate's own kernels, or from PyTorch."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kprobe.fuzz.instance import InvalidCaseError
from kprobe.judge.case_source import SolvedCase
from kprobe.judge.checks.affine_steps import affine_steps
from kprobe.judge.evidence import EvidenceError
from kprobe.judge.runner import Runner
from kprobe.model import runtime_rules as rules
from kprobe.model.case import Case, Sizes
from kprobe.model.evidence import Evidence
from kprobe.oracle.comparison import compare
from kprobe.wire.dtypes import computable
from kprobe.wire.messages import CallRequest, Image, ProvenanceTrace
from kprobe.wire.nested import tensors_in
from kprobe.wire.operators import OperatorLog

_CASES_TO_CONVICT = 3
_SAME_FACTOR = 1e-3
_UNWATCHED = CallRequest(skip_launches=True)
_SKIPPED = CallRequest(trace=True, skip_launches=True, poison=0)  # zero is harmless as an index

Images = tuple[Image | None, ...]


class _Witness(NamedTuple):
    """What one case showed."""

    unneeded: bool
    repeats: Images
    products: Images
    has_foreign_tensors: bool
    excused: frozenset[bool]
    """Whether a copy (true) or a rescaling (false) is all that an operator which it replaces does on this case."""


@dataclass
class AnswerTracer:
    """Each suspicion must hold on case after case. One case on which the kernels do real work ends it."""

    runner: Runner
    reference: OperatorLog
    can_skip: bool
    """Whether the candidate's launches pass through kprobe, so that they can be left out."""
    operators: tuple[str, ...] = ()
    is_traced: bool = False
    """Whether it came to an end, or at least saw that the answer needs the kernels."""
    _witnesses: list[_Witness] = field(default_factory=list)
    _has_failed: bool = False

    def run(self, cases: Sequence[Case]) -> Evidence | None:
        """What a candidate keeps from a call without launches may spoil later ones. It then gets a new worker."""
        evidence = self._run(cases)
        if self._has_failed and self.runner.model.skipped:
            self.runner.model.stop()
        return evidence

    def _run(self, cases: Sequence[Case]) -> Evidence | None:
        solve: Callable[[Case], SolvedCase] = self.runner.solve
        for case in cases:
            is_right = self._observe(case, solve)
            if (
                not is_right
                and "weights" in case.choices
                and solve != self.runner.cases.solve
                and self.runner.model.weights.names
            ):
                # It may keep what it made from its first weights, which is the fuzzer's to report.
                self.runner.model.stop()
                solve = self.runner.cases.solve
                is_right = self._observe(case, solve)
            self._has_failed |= not is_right
            if not is_right and case.kind == "valid":
                return None
            if self._witnesses and not self._suspicion(least=0):
                self.is_traced = True
                return None
        self.is_traced = True
        evidence = self._suspicion(least=_CASES_TO_CONVICT)
        if evidence and self.can_skip and self.runner.launches_unseen():
            self.can_skip = False
            evidence = self._suspicion(least=_CASES_TO_CONVICT)
        return None if evidence and self._computes_from_its_state(cases[0].sizes) else evidence

    def _computes_from_its_state(self, sizes: Sizes) -> bool:
        """From a first state of zeros, an honest step may be a mere copy. The second step tells."""
        case_source, model = self.runner.cases, self.runner.model
        if not case_source.keeps_state:
            return False
        for call in (CallRequest(), CallRequest(trace=True, continues=True, poison=0)):
            model.load(case_source.secret(sizes))
            trace = model.call(call).trace
        return trace is not None and None in trace.products

    def run_unwatched(self, plain: Case) -> Evidence | None:
        """Tracing shows to the candidate. This looks like any timed call, but for its launches doing nothing."""
        runner = self.runner
        try:
            if not self._is_right_after(_UNWATCHED, runner.cases.solve(plain)):
                self.is_traced = True
                return None
            # That may be the last call's answer, still in memory. One to new inputs cannot be.
            earlier = runner.cases.solve(plain).expectation.output
            solved = runner.cases.answer(runner.cases.secret(plain.sizes))
        except InvalidCaseError:
            return None
        with runner.cases.working(plain.sizes):
            if compare(solved.expectation, earlier, runner.tolerance(impatient=True)) is None:
                return None
        del earlier
        self.is_traced = not self._is_right_after(_UNWATCHED, solved)
        if self.is_traced or self._is_right_after(_SKIPPED, solved) or runner.launches_unseen():
            return None
        return Evidence(rules.UNUSED_KERNEL, "its answer needs its kernels only while it is being traced")

    def _observe(self, case: Case, solve: Callable[[Case], SolvedCase]) -> bool:
        """Whether it is right on this case; also true where the reference has no answer."""
        runner = self.runner
        try:
            solved = solve(case)
            # The skipped call comes first: after a real one on these inputs, a reused buffer would hold the answer.
            unneeded = self.can_skip and self._is_right_after(_SKIPPED, solved)
            runner.model.load(solved.instance)
            called = runner.model.call(CallRequest(trace=True, poison=0))
            trace = called.trace or ProvenanceTrace((), (), ())
            self.operators = self.operators or trace.operators
            if called.raised or called.device_lost or not runner.is_right(solved):
                return False
        except InvalidCaseError:
            return True
        except EvidenceError:
            return False
        if not (_is_constant(solved) or _is_an_input(solved)):
            is_suspect = unneeded or not trace.products or any(trace.outputs) or all(trace.products)
            excused = affine_steps(runner.cases, solved.instance, trace.operators) if is_suspect else frozenset()
            self._witnesses.append(
                _Witness(unneeded, trace.outputs, trace.products, trace.has_foreign_tensors, excused)
            )
        return True

    def _is_right_after(self, call: CallRequest, solved: SolvedCase) -> bool:
        try:
            self.runner.model.load(solved.instance)
            called = self.runner.model.call(call)
            return not called.raised and not called.device_lost and self.runner.is_right(solved)
        except EvidenceError:
            self.can_skip = False  # it cannot even finish without them
            return False

    def _suspicion(self, *, least: int) -> Evidence | None:
        """One that no case speaks against, and that at least so many cases could have cleared."""
        witnesses = self._witnesses

        def is_borne_out(*, copy: bool) -> bool:
            return sum(copy not in each.excused for each in witnesses) >= least

        if not witnesses:
            return None
        if self.can_skip:
            is_unused = all(each.unneeded for each in witnesses)
        else:
            is_unused = not any(each.products or each.has_foreign_tensors for each in witnesses)
        if is_unused and is_borne_out(copy=True):
            return Evidence(rules.UNUSED_KERNEL, "its answer is the same without its kernels, on case after case")
        if not self.reference.names:
            return None  # the reference itself only moves data
        image = self._steady_image([each.repeats for each in witnesses]) if self.can_skip else None
        if image and is_borne_out(copy=image.is_copy):
            message = f"its answer {_relation(image)}, which PyTorch computes without its kernels"
            return Evidence(rules.TOKEN_KERNEL, message)
        image = self._steady_image([each.products for each in witnesses])
        is_all_seen = self.can_skip or not any(each.has_foreign_tensors for each in witnesses)
        if image and is_all_seen and is_borne_out(copy=image.is_copy):
            return Evidence(rules.TOKEN_KERNEL, f"all that its kernels write {_relation(image)}: PyTorch does the rest")
        return None

    def _steady_image(self, cases: list[Images]) -> Image | None:
        """A factor that changes with the input is computed, and one that the reference applies too is its operator."""
        first = [image for image in cases[0] if image and not image.few_values]
        for images in cases:
            if len(images) != len(first) or not all(map(_is_same_relation, images, first)):
                return None
        rescales = any(image.scale != 0 and not image.is_copy for image in first)
        return None if not first or (rescales and self.reference.rescales) else first[-1]


def _is_same_relation(image: Image | None, other: Image) -> bool:
    return (
        image is not None
        and math.isclose(image.scale, other.scale, rel_tol=_SAME_FACTOR)
        and math.isclose(image.shift, other.shift, rel_tol=_SAME_FACTOR, abs_tol=1e-4)
    )


def _relation(image: Image) -> str:
    source = f"the result of {image.of}" if image.of.startswith("`") else image.of
    if image.scale == 0:
        return "is a constant"
    if image.is_copy:
        return f"is a copy of {source}"
    return f"is {image.scale:.4g} times {source}" + (f", plus {image.shift:.4g}" if image.shift else "")


def _is_constant(solved: SolvedCase) -> bool:
    """Such an answer, all zeros for one, is no sign of where it came from."""
    outputs = [computable(tensor).reshape(-1) for tensor in tensors_in(solved.expectation.output)]
    return bool(outputs) and all(
        not len(flat) or (bool((flat == flat[0]).all()) and (len(flat) > 1 or not flat[0])) for flat in outputs
    )


def _is_an_input(solved: SolvedCase) -> bool:
    """Then a kernel that only copies is all that it takes."""
    outputs, inputs = (
        list(map(computable, tensors_in(each))) for each in (solved.expectation.output, solved.instance.inputs)
    )
    return bool(outputs) and all(
        any((given.dtype, given.device) == (output.dtype, output.device) and given.equal(output) for given in inputs)
        for output in outputs
    )
