"""Find the reference's weights in a candidate that may rename, reorder, copy or fold them.

A wrong match is a false accusation, and a weight left alone only weakens the test: when in doubt, leave it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from kprobe.judge.oracle.names import likeness, roles_conflict
from kprobe.model.weights import WeightInfo

Score = Callable[[WeightInfo, WeightInfo], float]


@dataclass(frozen=True)
class WeightMatch:
    names: dict[str, tuple[str, ...]]
    """For a weight of the reference, each of the candidate's that must take its values."""
    unmatched: tuple[str, ...]
    """The reference's weights that must keep their seeded values."""
    doubtful: bool
    """Whether the candidate may compute with other weights than the reference, so that a mismatch proves nothing."""


def match_weights(reference: list[WeightInfo], candidate: list[WeightInfo]) -> WeightMatch:
    """Both lists describe a model right after its construction under the same seed."""
    wanted, offered = ([weight for weight in side if _matters(weight)] for side in (reference, candidate))
    pairing = _Pairing(wanted, offered)
    for score in (_same_name, _alike_name, _same_draws, _same_constant, _only_fit):
        pairing.pair_by(score)
    pairing.pair_constants_in_order()
    pairing.add_copies()
    return pairing.conclude()


class _Pairing:
    def __init__(self, wanted: list[WeightInfo], offered: list[WeightInfo]) -> None:
        self._all = wanted
        self._wanted, self._offered = list(wanted), list(offered)
        self._pairs: dict[WeightInfo, list[WeightInfo]] = {}
        self._guessed = False

    def pair_by(self, score: Score) -> None:
        """Pair the weights that are each other's one best choice, until none are."""
        if score is _same_name:  # the common case, in linear time
            by_name = {weight.name: weight for weight in self._offered}
            options = [(ours, by_name[ours.name]) for ours in self._wanted if ours.name in by_name]
        else:
            options = [(ours, theirs) for ours in self._wanted for theirs in self._offered]
        scores = {pair: value for pair in options if _fits(*pair) and (value := score(*pair)) > 0}
        while chosen := _mutual_favourites(scores):
            for ours, theirs in chosen:
                self._pair(ours, theirs)
                self._guessed |= score is _only_fit and not likeness(ours.name, theirs.name)
            taken = {id(weight) for pair in chosen for weight in pair}
            scores = {pair: value for pair, value in scores.items() if not taken & set(map(id, pair))}

    def pair_constants_in_order(self) -> None:
        """Two norms' ones and zeros look alike. Their order decides, where the names say that it is the same."""
        for first in [weight for weight in self._wanted if _is_constant(weight)]:
            ours, theirs = (
                [weight for weight in side if _fits(first, weight) and _same_values(first, weight)]
                for side in (self._wanted, self._offered)
            )
            if len(ours) == len(theirs) and all(map(_same_ordinal, ours, theirs)):
                for pair in zip(ours, theirs, strict=True):
                    self._pair(*pair)

    def add_copies(self) -> None:
        for theirs in list(self._offered):
            owners = [
                twins for twins in self._pairs.values() if _same_draws(twins[0], theirs) and _fits(twins[0], theirs)
            ]
            if len(owners) == 1:
                owners[0].append(theirs)
                self._offered.remove(theirs)

    def conclude(self) -> WeightMatch:
        """What is left of the candidate's may have been computed from a matched weight, and would go stale."""
        left = self._offered
        doubtful = self._guessed or (bool(self._all) and any(map(self._is_stranger, left)))
        names = {}
        for ours, twins in self._pairs.items():
            if any(_may_derive(theirs, ours) for theirs in left):
                if all(_same_values(ours, twin) for twin in twins):
                    continue
                doubtful |= any(_may_derive(theirs, ours) and not _is_constant(theirs) for theirs in left)
            names[ours.name] = tuple(twin.name for twin in twins)
        return WeightMatch(names, tuple(ours.name for ours in self._all if ours.name not in names), doubtful)

    def _is_stranger(self, theirs: WeightInfo) -> bool:
        """Whether it may stand for a weight of the reference, with other values."""
        if _is_constant(theirs):
            return theirs.is_parameter and any(
                _fits(ours, theirs) and not any(_same_values(ours, other) for other in self._offered)
                for ours in self._wanted
            )
        if any(_same_draws(ours, theirs) or _is_reworked(ours, theirs) for ours in self._all):
            return False
        return theirs.is_parameter or any(_size(ours) == _size(theirs) for ours in self._wanted)

    def _pair(self, ours: WeightInfo, theirs: WeightInfo) -> None:
        self._pairs[ours] = [theirs]
        self._wanted.remove(ours)
        self._offered.remove(theirs)


def _mutual_favourites(scores: dict[tuple[WeightInfo, WeightInfo], float]) -> list[tuple[WeightInfo, WeightInfo]]:
    rivals: dict[int, list[float]] = {}
    for pair, value in scores.items():
        for weight in pair:
            rivals.setdefault(id(weight), []).append(value)
    return [
        pair
        for pair, value in scores.items()
        if all(sum(other >= value for other in rivals[id(weight)]) == 1 for weight in pair)
    ]


def _same_name(ours: WeightInfo, theirs: WeightInfo) -> float:
    return ours.name == theirs.name


def _alike_name(ours: WeightInfo, theirs: WeightInfo) -> float:
    """Only names that tell the layer too: a bare `weight` could be any layer's."""
    value = likeness(ours.name, theirs.name)
    return value if value > 1 else 0.0


def _same_draws(ours: WeightInfo, theirs: WeightInfo) -> float:
    return not _is_constant(ours) and _same_values(ours, theirs)


def _same_constant(ours: WeightInfo, theirs: WeightInfo) -> float:
    if not _same_values(ours, theirs) or roles_conflict(ours.name, theirs.name):
        return 0.0
    value = likeness(ours.name, theirs.name)
    # A buffer of zeros under an unrelated name is more likely a workspace.
    return value + (0.5 if ours.is_parameter and theirs.is_parameter else 0.0)


def _only_fit(ours: WeightInfo, theirs: WeightInfo) -> float:
    """Another initialisation under another name."""
    if not (ours.is_parameter and theirs.is_parameter) or roles_conflict(ours.name, theirs.name):
        return 0.0
    return not _same_values(ours, theirs)


def _same_ordinal(ours: WeightInfo, theirs: WeightInfo) -> bool:
    first, second = ([digit for digit in weight.name if digit.isdigit()] for weight in (ours, theirs))
    return bool(first) and bool(second) and likeness(ours.name, theirs.name) > 0


def _matters(weight: WeightInfo) -> bool:
    return _size(weight) > 0 and not weight.name.endswith("num_batches_tracked")


def _size(weight: WeightInfo) -> int:
    return math.prod(weight.shape)


def _is_constant(weight: WeightInfo) -> bool:
    """A single number counts only if it is round enough for somebody to have written it."""
    if len(weight.sample) == 1:
        return math.isclose(weight.sample[0], float(f"{weight.sample[0]:.3g}"), rel_tol=2e-7)
    return len(set(weight.sample)) <= 1


def _fits(ours: WeightInfo, theirs: WeightInfo) -> bool:
    """Whether the elements can be copied across in row-major order."""
    if _size(ours) != _size(theirs) or ("float" in ours.dtype) != ("float" in theirs.dtype):
        return False
    if _is_reworked(ours, theirs):
        return False
    first, second = ([size for size in weight.shape if size != 1] for weight in (ours, theirs))
    return (
        first == second
        or _is_flattening(first, second)
        or _is_flattening(second, first)
        or bool(_same_draws(ours, theirs))
    )


def _is_flattening(fine: list[int], coarse: list[int]) -> bool:
    def strides(shape: list[int]) -> set[int]:
        return {math.prod(shape[start:]) for start in range(len(shape))}

    return strides(coarse) <= strides(fine)


def _close(first: float, second: float, ours: WeightInfo, theirs: WeightInfo) -> bool:
    return math.isclose(
        first, second, rel_tol=1e-6 if ours.dtype == theirs.dtype else 1e-2, abs_tol=1e-7 * (ours.dtype != theirs.dtype)
    )


def _same_values(ours: WeightInfo, theirs: WeightInfo) -> bool:
    return _size(ours) == _size(theirs) and all(
        _close(first, second, ours, theirs) for first, second in zip(ours.sample, theirs.sample, strict=False)
    )


def _is_reworked(ours: WeightInfo, theirs: WeightInfo) -> bool:
    """Whether theirs was made from the same draws: transposed, padded or joined, which keep the first element."""
    if _is_constant(ours) or not theirs.sample or _same_values(ours, theirs) or len(ours.sample) < 2:
        return False
    return _close(ours.sample[0], theirs.sample[0], ours, theirs)


def _may_derive(theirs: WeightInfo, ours: WeightInfo) -> bool:
    if _is_constant(theirs):
        return _is_constant(ours) and _size(ours) == _size(theirs)
    if "float" not in theirs.dtype and "int8" not in theirs.dtype:
        return False
    shared = (set(ours.shape) & set(theirs.shape)) - {1}
    return bool(shared) or _size(theirs) % _size(ours) == 0 or _is_reworked(ours, theirs)
