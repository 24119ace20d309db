"""Axes. Charts place everything in per cent, so that they fit any width while their text keeps its size."""

import math
from collections.abc import Callable
from typing import NamedTuple


class Tick(NamedTuple):
    at: float
    label: str


class LinearScale(NamedTuple):
    """From zero to `high`."""

    high: float

    def __call__(self, value: float) -> float:
        return percent(value / self.high) if self.high > 0 else 0.0

    def ticks(self, label: Callable[[float], str]) -> list[Tick]:
        if not 0 < self.high < math.inf:
            return []
        power = 10.0 ** math.floor(math.log10(self.high / 4))
        step = next(power * factor for factor in (1, 2, 5, 10) if 4 * power * factor >= self.high * 0.9)
        return [Tick(self(step * index), label(step * index)) for index in range(int(self.high / step) + 1)]


class LogScale(NamedTuple):
    """Between two powers of ten."""

    first: int
    last: int

    @classmethod
    def around(cls, *values: float) -> "LogScale":
        return cls(math.floor(math.log10(min(values)) - 0.2), math.ceil(math.log10(max(values)) + 0.2))

    def __call__(self, value: float) -> float:
        return percent((math.log10(value) - self.first) / (self.last - self.first))

    def ticks(self, label: Callable[[float], str]) -> list[Tick]:
        powers = range(self.first, self.last + 1, math.ceil((self.last - self.first) / 5))
        return [Tick(self(10.0**power), label(10.0**power)) for power in powers]


def percent(share: float) -> float:
    return round(100 * min(max(share, 0.0), 1.0), 2) if math.isfinite(share) else 0.0


def is_positive(value: float) -> bool:
    return 0 < value < math.inf
