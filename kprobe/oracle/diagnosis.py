"""Say what a wrong tensor looks like."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from kprobe.fuzz.instance import Instance
from kprobe.model.result import Differences, ErrorMap
from kprobe.oracle.bounds import Allowance, ExpectedTensor, as_matrix, blocks, real
from kprobe.oracle.location import count_true, locate
from kprobe.oracle.rounding import rounding_cause
from kprobe.wire.nested import tensors_in

_UNDER_HALF = 0.48  # of a blank half, some elements are right by chance
_SAMPLE_SIZE = 1 << 16
_PIECE = 1 << 22
_MAP_SIZE = 32
_FEWEST_BITS = 6


class _Sample(NamedTuple):
    """Some of the wrong elements, in float64."""

    positions: torch.Tensor
    given: torch.Tensor
    wanted: torch.Tensor


@dataclass(frozen=True)
class TensorDifference:
    label: str
    target: ExpectedTensor
    actual: torch.Tensor
    allowance: Allowance
    instance: Instance
    poison: int | None

    def message(self) -> str:
        total = self._wrong.numel()
        if total == 1:
            return f"{self.label} is {self._values(0)}"
        share = f"all {total:,}" if self._count == total else f"{self._count:,} of {total:,}"
        place, look = locate(self._wrong, self.instance), self._look()
        return f"{self.label} is wrong in {share} elements{f', {place}' if place else ''}{f': {look}' if look else ''}"

    def notes(self) -> tuple[str, ...]:
        if self._wrong.numel() == 1:
            return ()
        positions, given, wanted = self._sample
        worst = int(positions[(given - wanted).abs().nan_to_num(math.inf).argmax()])
        index = [int(part) for part in np.unravel_index(worst, self._wrong.shape)]
        return (f"at {index} it is {self._values(worst)}",)

    @cached_property
    def is_blank(self) -> bool:
        """What whole tiles leave over is less than half, or else all."""
        _, given, _ = self._sample
        is_one_value = bool((given == given[0]).all()) and (len(given) > 1 or bool(given[0] == 0))
        return is_one_value and (
            self._count < _UNDER_HALF * self.actual.numel() or bool((self._flat_actual == self._flat_actual[0]).all())
        )

    @cached_property
    def holds_poison(self) -> bool:
        # As a bool, the poison looks like any computed value.
        if self.poison is None or self.actual.dtype == torch.bool:
            return False
        positions = self._sample.positions
        held = self._at(positions).view(torch.uint8).reshape(len(positions), -1)
        word = torch.tensor(list((self.poison % 2**32).to_bytes(4, "little")), dtype=torch.uint8)
        size = self.actual.element_size()
        matches = (held == word[(positions[:, None] * size + torch.arange(size)) % 4]).all(1)
        return bool(matches.float().mean() >= 0.5)

    def error_map(self) -> ErrorMap:
        matrix = as_matrix(self._wrong)
        if matrix.shape[1] == 1:
            matrix = matrix.T
        rows, columns = (min(size, _MAP_SIZE) for size in matrix.shape)
        cells = tuple(
            tuple(_share(cell) for cell in band.tensor_split(columns, 1)) for band in matrix.tensor_split(rows)
        )
        return ErrorMap(self.label, tuple(self._wrong.shape), cells, self._differences())

    def _differences(self) -> Differences:
        largest = total = 0.0
        for wanted, given in blocks(real(self.target.own), self.actual):
            wanted, given = wanted.double(), given.to(wanted.device).double()
            is_same = (wanted == given) | (wanted.isnan() & given.isnan())
            errors = (given - wanted).abs().masked_fill(is_same, 0)
            largest, total = max(largest, float(errors.max())), total + float(errors.sum())
        return Differences(largest, total / self.actual.numel()) if math.isfinite(total) else Differences(None, None)

    @cached_property
    def _wrong(self) -> torch.Tensor:
        return self.target.wrong(self.actual, self.allowance)

    @cached_property
    def _count(self) -> int:
        return count_true(self._wrong)

    @cached_property
    def _flat_actual(self) -> torch.Tensor:
        return self.actual.reshape(-1).to(self._wrong.device)

    @cached_property
    def _sample(self) -> _Sample:
        step = 1 + self._count // _SAMPLE_SIZE
        pieces = enumerate(self._wrong.flatten().split(_PIECE))
        positions = torch.cat([piece.nonzero().flatten()[::step] + number * _PIECE for number, piece in pieces])
        wanted = self.target.own.flatten().index_select(0, positions)
        return _Sample(positions.cpu(), self._at(positions).double(), wanted.double().cpu())

    def _at(self, positions: torch.Tensor) -> torch.Tensor:
        return self._flat_actual.index_select(0, positions.to(self._wrong.device)).cpu()

    def _values(self, position: int) -> str:
        given, wanted = self._flat_actual[position].item(), self.target.own.flatten()[position].item()
        style = ".8g" if isinstance(given, float) else ""
        return f"{given:{style}}, where the reference has {wanted:{style}}"

    def _look(self) -> str | None:
        return self._special_values() or self._rearrangement() or self._linear_relation() or self._size()

    def _special_values(self) -> str | None:
        _, given, wanted = self._sample
        if self.holds_poison:
            return "they were never written"
        for name, mask in (("NaN", given.isnan()), ("infinite", given.isinf()), ("zero", given == 0)):
            if bool(mask.all()):
                return f"they are {name}"
        if not bool(given.isfinite().all()):
            return "some are NaN or infinite"
        if not bool(wanted.isfinite().all()):
            return "they are finite where the reference's are not"
        if len(given) > 3 and bool((given == given[0]).all()):
            return f"they are all {float(given[0]):.6g}"
        return None

    def _rearrangement(self) -> str | None:
        own = self.target.own
        if not 3 < self._count <= own.numel() <= 1 << 24:
            return None
        actual = self.actual.to(own.device)
        if _alike(actual, own, 1e-2):
            return None  # so near the answer, it is also near whatever the answer resembles
        if any(
            given.shape == own.shape and not given.is_complex() and _alike(actual, real(given).to(own.device))
            for given in tensors_in(self.instance.inputs)
        ):
            return "it is a copy of an input"
        if own.dim() > 1 and _alike(actual, own.mT.reshape(own.shape)):
            return "it is the right result, transposed"
        _, given, wanted = self._sample
        if own.is_floating_point() and self._count == len(given) and not _alike(given, wanted, 0.05):
            first, second = (tensor.flatten().double().sort().values for tensor in (actual, own))
            return "it holds the right values in the wrong places" if _alike(first, second) else None
        return None

    def _linear_relation(self) -> str | None:
        _, given, wanted = self._sample
        if len(given) < 4 or len(wanted.unique()) < 3:
            return None
        error = given - wanted
        factor, offset = float(given @ wanted / (wanted @ wanted)), float(error.mean())
        if _alike((factor - 1) * wanted, error, 0.02):
            return (
                "they have the wrong sign" if abs(factor + 1) < 1e-3 else f"they are {factor:.6g} times the right ones"
            )
        if _alike(torch.full_like(error, offset), error, 0.02):
            return f"they are all off by {offset:.4g}"
        return None

    def _size(self) -> str | None:
        if not self.target.own.is_floating_point():
            return None
        _, given, wanted = self._sample
        error = float((given - wanted).abs().max())
        peak = max(float(piece.double().abs().nan_to_num(0.0, 0.0).max()) for (piece,) in blocks(self.target.exact))
        size = f"off by up to {error:.2g}, with values up to {peak:.2g}"
        if self.allowance.fixed is not None or not 0 < error < peak * 2.0**-_FEWEST_BITS:
            return size
        cause = rounding_cause(self.label, self.target, self.actual, self.allowance, self.instance)
        return f"{size}, which is {int(math.log2(peak / error))} bits of precision" + (
            f" and fits {cause}" if cause else ""
        )


def _share(cell: torch.Tensor) -> float:
    """Never rounded down to zero: one wrong element must show."""
    return math.ceil(1000 * count_true(cell) / cell.numel()) / 1000


def _alike(first: torch.Tensor, second: torch.Tensor, share: float = 1e-4) -> bool:
    first, second = first.double(), second.double()
    return bool((first - second).norm() <= share * second.norm())
