"""Decide whether a candidate's answer is the reference's, but for rounding."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from kprobe.fuzz.instance import InvalidCaseError
from kprobe.oracle.bounds import FLOORS, Allowance, ExpectedTensor, real
from kprobe.oracle.choices import OtherValuesError, first_repeat, following
from kprobe.oracle.diagnosis import TensorDifference
from kprobe.oracle.expectation import Expectation, expect
from kprobe.oracle.mismatch import Mismatch
from kprobe.oracle.rerun import input_gradient_label, input_label, weight_gradient_label
from kprobe.oracle.spread import RANDOM_RUNS, Spread
from kprobe.oracle.tree import StructureError, align

# An error this many times the bound so far will not be explained by more runs, unless the reference can jump.
_HOPELESS = 100.0
_FAR_OFF_SHARE = 0.4
_RUNS_BEFORE_HOPELESS = 6
_RUNS_BEFORE_HOPELESS_WITH_JUMPS = 16
# What stands in for the noisy runs where none of them succeeds.
_BLIND_STRETCH = 32.0


@dataclass(frozen=True)
class Tolerance:
    atol: float | None = None
    rtol: float | None = None
    """With either of these, they alone set the bound, and the other one is zero."""
    tf32: bool = False
    poison: int | None = None
    """The 32-bit word that unwritten memory holds."""
    impatient: bool = False
    """Reject what is far off without rerunning the reference. Only for where a rejection accuses nobody."""
    give_way: Callable[[], None] | None = None
    """Called before each operator of the noisy runs, which for a recurrent model take many seconds."""


def compare(expectation: Expectation, actual: Any, tolerance: Tolerance) -> Mismatch | None:
    try:
        numbers = align(expectation.output, actual)
    except StructureError as error:
        return Mismatch(str(error))
    mismatch = _first_mismatch(expectation, numbers, tolerance)
    return _after_its_own_choices(expectation, actual, numbers, tolerance, mismatch)


def compare_structure(expectation: Expectation, actual: Any) -> Mismatch | None:
    try:
        align(expectation.output, actual)
    except StructureError as error:
        return Mismatch(str(error))
    return None


def compare_written(expectation: Expectation, before: Any, after: Any, tolerance: Tolerance) -> Mismatch | None:
    """For a result that is only partly written: the elements that are as they were `before` are not compared."""
    try:
        old, new = align(expectation.output, before), align(expectation.output, after)
    except StructureError as error:
        return Mismatch(str(error))
    numbers = {}
    for label, given in new.items():
        now, earlier = real(given), real(old[label])
        is_untouched = (now == earlier) | (now.isnan() & earlier.isnan())
        numbers[label] = torch.where(is_untouched, expectation.targets[label].own.to(now.device), now)
    return _first_mismatch(expectation, numbers, tolerance)


def compare_inputs(expectation: Expectation, inputs: dict[int, Any], tolerance: Tolerance) -> Mismatch | None:
    """`inputs` are some of those that the reference updates in place, as the candidate left them."""
    numbers: dict[str, torch.Tensor] = {}
    for position, given in inputs.items():
        try:
            numbers |= align(expectation.changed_inputs[position], given, input_label(position))
        except StructureError as error:
            return Mismatch(str(error))
    return _first_mismatch(expectation, numbers, tolerance)


def compare_gradients(
    expectation: Expectation,
    inputs: dict[int, torch.Tensor | None],
    weights: dict[str, torch.Tensor | None],
    tolerance: Tolerance,
) -> Mismatch | None:
    """Only the gradients that are given and that the reference has too are compared. A missing one counts as zeros."""
    given = {input_gradient_label(position): gradient for position, gradient in inputs.items()}
    given |= {weight_gradient_label(name): gradient for name, gradient in weights.items()}
    numbers: dict[str, torch.Tensor] = {}
    missing = set()
    for label, gradient in given.items():
        if label not in expectation.targets:
            continue
        own = expectation.targets[label].own
        if gradient is None:
            missing.add(label)
            gradient = own.new_zeros(()).expand(own.shape)
        elif isinstance(gradient, torch.Tensor) and real(gradient).numel() == own.numel():
            gradient = real(gradient).reshape(own.shape)  # a matched weight may have another shape
        try:
            numbers |= align(own, gradient, label)
        except StructureError as error:
            return Mismatch(str(error))
    mismatch = _first_mismatch(expectation, numbers, tolerance)
    if mismatch is not None and mismatch.label in missing:
        return Mismatch(f"{mismatch.label} is missing: backward does not reach it")
    return mismatch


def _first_mismatch(
    expectation: Expectation, numbers: dict[str, torch.Tensor], tolerance: Tolerance
) -> Mismatch | None:
    for label, given in numbers.items():
        actual = real(given)
        if expectation.instance.non_finite == "some_nan":
            lost = expectation.targets[label].own.isnan().to(actual.device)
            actual = actual.masked_fill(lost, torch.nan) if actual[lost].isnan().any() else actual
        if (allowance := _exceeded(expectation, label, actual, tolerance)) is not None:
            target = expectation.targets[label]
            return Mismatch(TensorDifference(label, target, actual, allowance, expectation.instance, tolerance.poison))
    return None


def _after_its_own_choices(
    expectation: Expectation,
    actual: Any,
    numbers: dict[str, torch.Tensor],
    tolerance: Tolerance,
    so_far: Mismatch | None,
) -> Mismatch | None:
    """The bounds can only guess what a tie decides. Returned indices show it, so they have the last word."""
    for label, selection in expectation.spread(tf32=tolerance.tf32).selections.items():
        if label not in numbers or torch.equal(own := expectation.targets[label].own, numbers[label].to(own.device)):
            continue
        if repeat := first_repeat(numbers[label], selection.dimension):
            return so_far or Mismatch(f"{label} {repeat}")
        try:
            followed = expect(following(expectation.instance, selection, numbers[label]), declared_is_finite=False)
        except InvalidCaseError as error:
            if selection.is_exact and isinstance(error.__cause__, OtherValuesError):
                return so_far or Mismatch(
                    f"{label} picks other values than the reference's does, which no tie explains"
                )
        else:
            return compare(followed, actual, tolerance)
    return so_far


def _exceeded(expectation: Expectation, label: str, actual: torch.Tensor, tolerance: Tolerance) -> Allowance | None:
    """The widest allowance, if the tensor is outside even that. Each further run is made only while it is outside."""
    target = expectation.targets[label]
    allowance = Allowance(tolerance.tf32)
    if target.own.is_floating_point() and (tolerance.atol, tolerance.rtol) != (None, None):
        allowance = Allowance(fixed=(tolerance.atol or 0.0, tolerance.rtol or 0.0))
    if target.accepts(actual, allowance):
        return None
    if tolerance.impatient and not target.accepts(actual, allowance._replace(stretch=_far_off(target))):
        return allowance
    expectation.refine()
    target = expectation.targets[label]
    if target.accepts(actual, allowance):
        return None
    if allowance.fixed is not None:
        return allowance
    spread = expectation.spread(tf32=tolerance.tf32)
    return _exceeded_despite_noise(target, label, actual, allowance, spread, tolerance.give_way)


def _far_off(target: ExpectedTensor) -> float:
    """In floors. A hundred of bfloat16's would hold an answer of all zeros."""
    return min(_HOPELESS, _FAR_OFF_SHARE / FLOORS[target.precision]) if target.precision in FLOORS else _HOPELESS


def _exceeded_despite_noise(
    target: ExpectedTensor,
    label: str,
    actual: torch.Tensor,
    allowance: Allowance,
    spread: Spread,
    give_way: Callable[[], None] | None,
) -> Allowance | None:
    while True:
        allowance = allowance._replace(spread=spread.distances.get(label))
        if allowance.spread is not None and target.accepts(actual, allowance):
            return None
        enough = _RUNS_BEFORE_HOPELESS_WITH_JUMPS if spread.can_jump else _RUNS_BEFORE_HOPELESS
        enough += spread.coarse_runs
        if spread.runs >= (RANDOM_RUNS + spread.turns if spread.turns else enough):
            if allowance.spread is None:
                allowance = allowance._replace(stretch=_BLIND_STRETCH)
                return None if target.accepts(actual, allowance) else allowance
            if spread.runs >= RANDOM_RUNS or not target.accepts(actual, allowance._replace(stretch=_HOPELESS)):
                return allowance
        spread.grow(give_way)
