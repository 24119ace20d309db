"""Compare an answer under the tolerance that its problem states."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch

from kprobe.model.problem import StatedTolerance
from kprobe.oracle.bounds import blocks, real, working_dtype
from kprobe.oracle.expectation import Expectation
from kprobe.oracle.tree import StructureError, align

_TINY = 1e-8
_SAMPLE_SIZE = 1 << 16


class Deviation(NamedTuple):
    absolute: float
    relative: float


def objection(tolerance: StatedTolerance, expected: Any, actual: Any) -> str | None:
    """A tensor of a type for which it states nothing is not compared."""
    try:
        pairs = list(_pairs(expected, actual))
    except StructureError as error:
        return str(error)
    reasons = (
        f"{label} {reason}"
        for label, own, given in pairs
        if (bounds := tolerance.bounds(_name(own.dtype))) and (reason := _reason(tolerance, bounds, own, given))
    )
    return next(reasons, None)


def deviation(expected: Any, actual: Any) -> Deviation | None:
    """The largest errors of any element. None where the structure differs, or an error is not finite."""
    absolute = relative = 0.0
    try:
        for size, error in (each for _, own, given in _pairs(expected, actual) for each in _errors(own, given)):
            absolute, relative = max(absolute, float(error.max())), max(relative, float((error / (size + _TINY)).max()))
    except StructureError:
        return None
    return Deviation(absolute, relative) if math.isfinite(absolute + relative) else None


def rest_of(tolerance: StatedTolerance, expected: Any, actual: Any) -> Any:
    """The answer, with the reference's tensor in place of each that the tolerance speaks of."""
    given = align(expected, actual)
    return _rebuilt(expected, lambda label, own: own if tolerance.bounds(_name(own.dtype)) else given[label])


def scales_of(expected: Any) -> dict[str, float]:
    """The typical magnitude in each floating-point tensor."""
    tensors = ((label, own) for label, own, _ in _pairs(expected, expected) if _is_plain(own))
    samples = ((label, own.reshape(-1)[:: 1 + own.numel() // _SAMPLE_SIZE]) for label, own in tensors)
    return {label: float(sample.double().abs().nan_to_num(0, 0).mean()) for label, sample in samples}


def at_usual_scale(usual: Mapping[str, float], expected: Any, actual: Any) -> Any:
    """The answer, with its errors made as much smaller as an absolute tolerance would have to grow.

    A problem states that for its own inputs, and a fuzzed input may give results that are many times larger.
    """
    given, scales = align(expected, actual), scales_of(expected)

    def nearer(label: str, own: torch.Tensor) -> torch.Tensor:
        if not 0 < usual.get(label, 0) < scales.get(label, 0):
            return given[label]
        dtype = working_dtype(own.dtype)
        wanted, got = own.to(dtype), given[label].to(own.device, dtype)
        share = (wanted.abs() + usual[label]) / (wanted.abs() + scales[label])
        return torch.where(wanted.isfinite(), wanted + (got - wanted) * share, got).to(own.dtype)

    return _rebuilt(expected, nearer)


def exact_answer(expectation: Expectation) -> Any:
    """What the reference gives in float64, rounded to its own types."""
    expectation.refine()

    def rounded(label: str, own: torch.Tensor) -> torch.Tensor:
        return expectation.targets[label].exact.to(own.dtype) if _is_plain(own) else own

    return _rebuilt(expectation.output, rounded)


def _is_plain(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and tensor.layout == torch.strided and tensor.element_size() > 1


def _rebuilt(tree: Any, change: Callable[[str, torch.Tensor], torch.Tensor], label: str = "output") -> Any:
    if isinstance(tree, Mapping):
        return {key: _rebuilt(item, change, f"{label}[{key!r}]") for key, item in tree.items()}
    if isinstance(tree, tuple | list):
        return tuple(_rebuilt(item, change, f"{label}[{key!r}]") for key, item in enumerate(tree))
    return change(label, tree) if isinstance(tree, torch.Tensor) else tree


def _pairs(expected: Any, actual: Any) -> Iterator[tuple[str, torch.Tensor, torch.Tensor]]:
    own = align(expected, expected)
    return ((label, own[label], given) for label, given in align(expected, actual).items() if given.numel())


def _errors(own: torch.Tensor, given: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Piece by piece, the expected magnitudes and the errors. A value that is not finite must be matched exactly."""
    dtype = torch.float32 if own.is_floating_point() and own.dtype != torch.float64 else torch.float64
    for wanted, got in blocks(real(own), real(given)):
        wanted, got = wanted.to(dtype), got.to(wanted.device).to(dtype)
        is_same = (wanted == got) | (wanted.isnan() & got.isnan())
        error = torch.where(is_same, 0, (got - wanted).abs().nan_to_num(math.inf, math.inf))
        yield wanted.abs().nan_to_num(0, 0), error


def _reason(
    tolerance: StatedTolerance, bounds: tuple[float, float], own: torch.Tensor, given: torch.Tensor
) -> str | None:
    (atol, rtol), outside, total, largest = bounds, 0, 0, 0.0
    for size, error in _errors(own, given):
        allowed = (rtol * size).clamp_min(atol) if tolerance.takes_the_larger else atol + rtol * size
        outside, total = outside + int((error > allowed).sum()), total + error.numel()
        largest = max(largest, float(error.max()))
    if largest == math.inf:
        return "is not finite where the reference's is, or the reverse"
    if 1 - outside / total < tolerance.matched_share:
        spare = f", which {1 - tolerance.matched_share:.3g} of them may be" if tolerance.matched_share < 1 else ""
        return (
            f"has {outside:,} of {total:,} elements outside atol={atol:g} and rtol={rtol:g}{spare};"
            f" the largest error is {largest:.3g}"
        )
    if tolerance.largest_error is not None and largest > tolerance.largest_error:
        return f"has an error of {largest:.3g}, and none may exceed {tolerance.largest_error:g}"
    if tolerance.refuses_zeros and largest and not real(given).any():
        return "is all zeros"
    return None


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
