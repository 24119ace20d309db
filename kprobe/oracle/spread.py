"""How far honest rounding can move each element of an answer, measured by running the reference with noise."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import count

import torch

from kprobe.fuzz.instance import Instance
from kprobe.oracle.bounds import Allowance, ExpectedTensor, blocks, real, working_dtype
from kprobe.oracle.narrow import Narrow
from kprobe.oracle.noise import NoiseMode, unfused
from kprobe.oracle.noise_random import NoiseRandom
from kprobe.oracle.rerun import Convert, Upstream, copy_with_strides, rerun
from kprobe.oracle.tables import with_noisy_tables
from kprobe.oracle.ties import DistinctValues, Selection, Ties

RANDOM_RUNS = 24
_COARSE_RUNS, _FINE_RUNS = 4, 2
_RUNS_WITH_ONLY_TIES = 6
_BEYOND_ROUNDING = 32.0
_INDEX_TYPES = (torch.int64, torch.int32, torch.int16)


class Spread:
    """Grows by one run at a time. Runs come in pairs with opposite noise, so that one of each crosses a near edge."""

    def __init__(
        self,
        instance: Instance,
        upstream: Upstream | None,
        targets: dict[str, ExpectedTensor],
        changed_inputs: Iterable[int],
        *,
        tf32: bool,
        narrow: Narrow | None,
    ) -> None:
        self._narrow = narrow
        self._instance, self._upstream, self._targets, self._tf32 = instance, upstream, targets, tf32
        self._changed_inputs = tuple(changed_inputs)
        self.distances: dict[str, torch.Tensor] = {}
        """By label; empty until a run has succeeded."""
        self.selections: dict[str, Selection] = {}
        """The labels that hold a selection's indices."""
        self._knows_what_ties_decide = False
        self.runs = 0
        self.coarse_runs = _COARSE_RUNS if narrow and narrow.has_narrow_result and upstream is None else 0
        """The first ones, which cost a fraction of the others, and explain most honest answers."""
        self._fine_rounding_shows = False
        self.turns = 0
        """Further runs that a wide tie needs, after the random ones."""
        self.can_jump = upstream is not None
        """Whether the reference makes a discrete choice from floating-point values."""

    def grow(self, before_each_operator: Callable[[], None] | None = None) -> None:
        rng = _rng_of(self.runs)
        ties = Ties(rng, self.runs - RANDOM_RUNS if self.runs >= RANDOM_RUNS else None)
        # A pair with float32's rounding alone tells whether the runs after it may be coarse too.
        may_stay_coarse = self.coarse_runs > 0 and not (self._fine_rounding_shows or self.can_jump)
        is_fine = may_stay_coarse and 0 <= self.runs - self.coarse_runs < _FINE_RUNS
        coarse = self.runs < self.coarse_runs or (may_stay_coarse and not is_fine)
        tf32, narrow = (False, None) if is_fine else (self._tf32, self._narrow)
        mode = NoiseMode(rng, ties, tf32=tf32, narrow=narrow, coarse=coarse, before_each=before_each_operator)
        self.runs += 1
        noisy = self._run(mode, with_noisy_tables(self._instance, rng))
        if is_fine:
            self._fine_rounding_shows = not self._is_within_floor(noisy)
        self.can_jump |= mode.saw_jump
        self.turns = max(self.turns, ties.turns)
        for label, tensor in noisy.items():
            self._include(label, self._targets[label], tensor)
            if tensor.dtype in _INDEX_TYPES and (selection := ties.selection_in(tensor)):
                self.selections[label] = selection
        if ties.were_met and noisy and not self._knows_what_ties_decide:
            self._free_what_ties_decide()

    def _is_within_floor(self, found: dict[str, torch.Tensor]) -> bool:
        return all(label in found and each.accepts(found[label], Allowance()) for label, each in self._targets.items())

    def _run(self, mode: NoiseMode, convert: Convert = copy_with_strides) -> dict[str, torch.Tensor]:
        try:
            with unfused(self._instance.model):
                found = rerun(self._instance, self._upstream, convert, mode).with_inputs(self._changed_inputs)
        except Exception:  # the noise broke an assertion or an index of the reference, or memory ran out
            return {}
        known = {label: real(found[label]) for label in self._targets if label in found}
        return {label: tensor for label, tensor in known.items() if tensor.shape == self._targets[label].own.shape}

    def _free_what_ties_decide(self) -> None:
        """Any of a tie's members may end up there, and a few orders do not show the furthest.

        Where most of the members carry equal values, those orders would show nothing. So each order's choices are also
        applied to values that all differ.
        """
        self._knows_what_ties_decide = True
        baseline: dict[str, ExpectedTensor] | None = None
        payload, runs = None, _RUNS_WITH_ONLY_TIES
        for run in count():
            rng = _rng_of(run)
            ties = Ties(rng, turn=0 if run == _RUNS_WITH_ONLY_TIES else None)  # the stable order is the likeliest
            self._free(self._targets, self._run(NoiseMode(rng, ties, tf32=False, only_ties=True)))
            payload = payload or DistinctValues(whole_numbers_too=ties.keys_are_floats)
            varied = self._run(NoiseMode(rng, ties.repeated(), tf32=False, only_ties=True), payload.converter())
            if baseline is None:
                baseline = {
                    label: replace(self._targets[label], own=each.contiguous(), exact=each.contiguous())
                    for label, each in varied.items()
                }
                runs = RANDOM_RUNS if payload.has_whole_numbers else runs  # so few values often agree by chance
            self._free(baseline, varied)
            if run >= runs:
                return

    def _free(self, targets: dict[str, ExpectedTensor], found: dict[str, torch.Tensor]) -> None:
        for label in found.keys() & self.distances.keys() & targets.keys():
            decided = targets[label].wrong(found[label], Allowance(stretch=_BEYOND_ROUNDING))
            self.distances[label].masked_fill_(decided, math.inf)

    def _include(self, label: str, target: ExpectedTensor, noisy: torch.Tensor) -> None:
        dtype = working_dtype(target.dtype)
        if label not in self.distances:
            self.distances[label] = torch.zeros_like(target.own, dtype=dtype)
        for distance, own, moved in blocks(self.distances[label], target.own, noisy):
            step = (moved.to(dtype) - own.to(dtype)).abs_() if own.is_floating_point() else (moved != own).to(dtype)
            step.nan_to_num_(math.inf, math.inf).masked_fill_((moved == own) | (moved.isnan() & own.isnan()), 0.0)
            torch.maximum(distance, step, out=distance)


def _rng_of(run: int) -> NoiseRandom:
    return NoiseRandom(seed=run // 2, sign=(-1) ** run)
