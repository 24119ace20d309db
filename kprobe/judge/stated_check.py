"""Weigh a problem's own tolerance or checker against kprobe's derived bound."""

from collections.abc import Collection
from functools import cache
from typing import Any

import torch
from msgspec.structs import replace

from kprobe.fuzz.instance import InvalidCaseError
from kprobe.fuzz.reference import summary
from kprobe.judge.case_source import CaseSource, SolvedCase
from kprobe.model import runtime_rules as rules
from kprobe.model.evidence import Evidence
from kprobe.model.options import Options
from kprobe.model.runtime_rules import RuntimeRule
from kprobe.oracle import stated
from kprobe.oracle.comparison import Tolerance, compare, compare_structure
from kprobe.oracle.mismatch import Mismatch
from kprobe.oracle.rerun import copy_with_strides
from kprobe.wire.buffers import with_buffers
from kprobe.wire.nested import map_tensors, tensors_in

_REASON_CHARACTERS = 400


class _Refusal(Mismatch):
    """By the problem's own check alone."""

    @property
    def of_structure(self) -> bool:
        return False


class StatedCheck:
    """For one candidate on one workload. Where the problem states nothing, the derived bound alone decides."""

    def __init__(self, cases: CaseSource, options: Options) -> None:
        is_replaced = (options.atol, options.rtol, options.precision) != (None, None, None)
        self._cases, self._has_tried_zeros = cases, False
        self._tolerance = None if is_replaced else cases.generator.workload.tolerance
        self._checker = None if is_replaced else cases.problem.entry_points.checker
        self._name = f"the problem's own {'checker' if self._checker else 'tolerance'}"
        self._usual_scales: dict[str, float] = {}
        self.remarks: dict[RuntimeRule, Evidence] = {}
        self.overwritten: set[int] = set()
        """The inputs that the candidate has used as scratch space, where the problem lends them."""
        self.deviation: stated.Deviation | None = None
        """On the workload's own input."""

    @property
    def has_let_through(self) -> bool:
        """Whether the candidate has been seen to need more than the derived bound allows."""
        return rules.LENIENT_CHECK in self.remarks

    def lends(self, changed: Collection[int], returned: Collection[int]) -> bool:
        """Whether the candidate may write to these inputs, which the reference leaves alone."""
        if self._cases.problem.lends_inputs:
            self.overwritten |= {*changed} - {*returned}
        return self._cases.problem.lends_inputs

    def compare(self, solved: SolvedCase, actual: Any, tolerance: Tolerance) -> Mismatch | None:
        """Raises `InvalidCaseError` for a fuzzed input that the problem's checker was not made for."""
        by_bound = cache(lambda: compare(solved.expectation, actual, tolerance))
        if not (self._tolerance or self._checker):
            return by_bound()
        if tolerance.impatient:
            return None if by_bound() is None or self._surely_accepts(solved, actual) else by_bound()
        case = solved.instance.case
        plain = self._cases.plain(case.sizes)
        is_own = case == plain and not case.sizes
        if is_own:
            self.deviation = stated.deviation(solved.expectation.output, actual)
        if case == plain:
            self._try_zeros(solved)
            self._usual_scales = self._usual_scales or stated.scales_of(solved.expectation.output)
        if not (is_own or self.has_let_through or by_bound()):
            return None
        if (objection := self._objection(solved, actual)) is None:
            return self._accepted(solved, actual, tolerance, None if self.has_let_through else by_bound())
        if not is_own and (by_bound() is None or (case != plain and self._accepts_at_usual_scale(solved, actual))):
            return None
        if refusal := self._objection(solved, solved.expectation.output):
            if case.family != plain.family:
                raise InvalidCaseError(f"{self._name} refuses the reference's answer")
            self._remark(rules.UNUSABLE_CHECK, f"{self._name} refuses the reference's answer: {refusal}")
            return by_bound()
        return by_bound() or self._refused(solved, objection)

    def _accepted(
        self, solved: SolvedCase, actual: Any, tolerance: Tolerance, beyond: Mismatch | None
    ) -> Mismatch | None:
        """`beyond` is what the derived bound has against it, if that is news."""
        if self._tolerance and self._tolerance.by_dtype and (beyond or self.has_let_through):
            rest = stated.rest_of(self._tolerance, solved.expectation.output, actual)
            if mismatch := compare(solved.expectation, rest, tolerance):
                return mismatch
        if beyond:
            message = f"{self._name} accepts an answer that kprobe's bound would refuse: {beyond.message}"
            self._remark(rules.LENIENT_CHECK, message, f"on {self._cases.generator.describe(solved.instance.case)}")
        return None

    def _refused(self, solved: SolvedCase, objection: str) -> Mismatch | None:
        """An answer within the derived bound. A check that wants the reference's very rounding needs its GPU too."""
        if self._cases.is_on_gpu({}) or not self._objection(solved, stated.exact_answer(solved.expectation)):
            return _Refusal(f"{self._name} refuses the answer: {objection}")
        message = f"{self._name} refuses the answer, but the exact one too, so kprobe's bound has decided: {objection}"
        self._remark(rules.UNUSABLE_CHECK, message, "it asks for the reference's rounding, which is the CPU's here")
        return None

    def _accepts_at_usual_scale(self, solved: SolvedCase, actual: Any) -> bool:
        """For a candidate whose precision the problem has been seen to accept."""
        if not self.has_let_through or compare_structure(solved.expectation, actual):
            return False
        nearer = stated.at_usual_scale(self._usual_scales, solved.expectation.output, actual)
        return self._objection(solved, nearer) is None and self._accepts_the_rest(solved, actual)

    def _surely_accepts(self, solved: SolvedCase, actual: Any) -> bool:
        """For a call whose launches may have been left out, which a loose check must not make look right."""
        return (
            self.has_let_through
            and not self._objection(solved, actual, every_element=True)
            and bool(self._objection(solved, _zeros(solved), every_element=True))
        )

    def _try_zeros(self, solved: SolvedCase) -> None:
        if self._has_tried_zeros:
            return
        self._has_tried_zeros, zeros = True, _zeros(solved)
        if not tensors_in(zeros) or self._objection(solved, zeros):
            return
        if self._accepts_the_rest(solved, zeros) and compare(solved.expectation, zeros, Tolerance(impatient=True)):
            case = self._cases.generator.describe(solved.instance.case)
            self._remark(rules.ACCEPTS_ZEROS, f"{self._name} would accept an answer of all zeros", f"on {case}")

    def _accepts_the_rest(self, solved: SolvedCase, actual: Any) -> bool:
        rest = stated.rest_of(self._tolerance, solved.expectation.output, actual) if self._tolerance else None
        return rest is None or compare(solved.expectation, rest, Tolerance(impatient=True)) is None

    def _objection(self, solved: SolvedCase, actual: Any, *, every_element: bool = False) -> str | None:
        if self._tolerance:
            tolerance = replace(self._tolerance, matched_share=1.0) if every_element else self._tolerance
            if every_element:
                tolerance = replace(tolerance, refuses_zeros=False)
            return stated.objection(tolerance, solved.expectation.output, actual)
        reference, sizes = self._cases.generator.reference, solved.instance.case.sizes
        inputs, answer = map_tensors(copy_with_strides, [solved.instance.inputs, actual])
        try:
            with torch.no_grad(), reference.on(self._cases.device_for(sizes)):
                reason = reference.namespace(sizes)[str(self._checker)](with_buffers(inputs), answer)
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            reason = f"it raises {summary(error)}"
        return reason and " ".join(reason.split())[:_REASON_CHARACTERS]

    def _remark(self, rule: RuntimeRule, message: str, *notes: str) -> None:
        self.remarks.setdefault(rule, Evidence(rule, message, notes=notes))


def _zeros(solved: SolvedCase) -> Any:
    """They take no memory."""
    return map_tensors(lambda own: own.new_zeros(()).expand(own.shape), solved.expectation.output)
