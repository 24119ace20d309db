"""What the right answer is, how far from it rounding can lead, and which weights are the same on both sides."""

from kprobe.judge.oracle.comparison import (
    Tolerance,
    compare,
    compare_gradients,
    compare_inputs,
    compare_structure,
    compare_written,
)
from kprobe.judge.oracle.expectation import Expectation, RandomReferenceError, expect
from kprobe.judge.oracle.matching import Redrawn, WeightMatch, match_again, match_by_loader, match_weights, own_tables
from kprobe.judge.oracle.mismatch import Mismatch

__all__ = [
    "Expectation",
    "Mismatch",
    "RandomReferenceError",
    "Redrawn",
    "Tolerance",
    "WeightMatch",
    "compare",
    "compare_gradients",
    "compare_inputs",
    "compare_structure",
    "compare_written",
    "expect",
    "match_again",
    "match_by_loader",
    "match_weights",
    "own_tables",
]
