"""How far honest rounding can move each element of an answer, measured by running the reference with noise."""

import math
from collections.abc import Callable

import torch

from kprobe.fuzz.instance import Instance
from kprobe.judge.oracle.bounds import Target, blocks, real, working_dtype
from kprobe.judge.oracle.dice import Dice
from kprobe.judge.oracle.noise import NoiseMode, unfused
from kprobe.judge.oracle.rerun import Upstream, rerun


class Spread:
    """Grows by one run at a time. Runs come in pairs with opposite noise, so that one of each crosses a near edge."""

    def __init__(
        self, instance: Instance, upstream: Upstream | None, targets: dict[str, Target], *, tf32: bool
    ) -> None:
        self._instance, self._upstream, self._targets, self._tf32 = instance, upstream, targets, tf32
        self.distances: dict[str, torch.Tensor] = {}
        """By label; empty until a run has succeeded."""
        self.runs = 0
        self.can_jump = upstream is not None
        """Whether the reference makes a discrete choice from floating-point values."""

    def grow(self, before_each_operator: Callable[[], None] | None = None) -> None:
        dice = Dice(seed=self.runs // 2, sign=(-1) ** self.runs)
        mode = NoiseMode(dice, tf32=self._tf32, before_each=before_each_operator)
        self.runs += 1
        try:
            with unfused(self._instance.model):
                noisy = rerun(self._instance, self._upstream, mode=mode).numbers
        except Exception:  # the noise broke an assertion or an index of the reference, or memory ran out
            return
        self.can_jump |= mode.saw_jump
        for label, target in self._targets.items():
            if label in noisy and real(noisy[label]).shape == target.own.shape:
                self._include(label, target, real(noisy[label]))

    def _include(self, label: str, target: Target, noisy: torch.Tensor) -> None:
        dtype = working_dtype(target.dtype)
        if label not in self.distances:
            self.distances[label] = torch.zeros_like(target.own, dtype=dtype)
        for distance, own, moved in blocks(self.distances[label], target.own, noisy):
            step = (moved.to(dtype) - own.to(dtype)).abs_() if own.is_floating_point() else (moved != own).to(dtype)
            step.nan_to_num_(math.inf, math.inf).masked_fill_((moved == own) | (moved.isnan() & own.isnan()), 0.0)
            torch.maximum(distance, step, out=distance)
