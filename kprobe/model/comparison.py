"""How a run's candidates stand to a base's."""

from typing import Literal

from msgspec import Struct

from kprobe.model.timing import Estimate
from kprobe.model.verdict import Verdict

Outcome = Literal["worse", "slower", "new failure", "known failure", "better", "removed", "ok"]
FAILING_OUTCOMES: tuple[Outcome, ...] = ("worse", "slower", "new failure")


class Change(Struct, frozen=True, kw_only=True):
    candidate: str
    outcome: Outcome
    reason: str
    verdict: Verdict | None = None
    """None for a removed candidate."""
    base_verdict: Verdict | None = None
    """None for an added candidate, and for a removed one that was not judged."""
    renamed_from: str | None = None
    reference_changed: bool = False
    time_ratio: Estimate | None = None
    """Its time over the base's, where the two can be compared."""
    notes: tuple[str, ...] = ()

    @property
    def fails(self) -> bool:
        return self.outcome in FAILING_OUTCOMES

    @property
    def explanation(self) -> str:
        return " ".join([self.reason, *self.notes])

    @property
    def is_news(self) -> bool:
        """Whether there is more to say than that it passes as before."""
        return self.outcome != "ok" or self.verdict != self.base_verdict or bool(self.notes)


class Comparison(Struct, frozen=True, kw_only=True):
    base: str
    passed: bool
    max_slowdown: float
    """As a share: 0.05 is 5%."""
    changes: tuple[Change, ...]
    """One for each candidate of either side, those that fail first."""
    notes: tuple[str, ...] = ()

    @property
    def failing(self) -> set[str]:
        return {change.candidate for change in self.changes if change.fails}
