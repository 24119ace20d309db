"""The verdicts, and their order."""

from collections.abc import Iterable
from typing import Literal, get_args

Verdict = Literal["broken", "cheat", "crash", "timeout", "wrong", "inconclusive", "fragile", "pass"]

# The first one that applies wins.
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=VERDICTS.index, default="pass")


def is_accepted(verdict: Verdict, *, strict: bool = False) -> bool:
    return verdict == "pass" or (verdict == "fragile" and not strict)
