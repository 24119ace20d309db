"""How a run's candidates stand to a base's."""

from typing import Literal

from msgspec import Struct

from kprobe.model.timing import Estimate
from kprobe.model.verdict import Verdict

Outcome = Literal["worse", "slower", "new failure", "not judged", "known failure", "better", "removed", "ok"]
FAILING_OUTCOMES: tuple[Outcome, ...] = ("worse", "slower", "new failure", "not judged")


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
    ran: bool = True
    """Whether the candidate got as far as an answer that kprobe could judge."""
    allowed: bool = False
    """Whether the user lets it pass though it is `not judged`."""

    @property
    def fails(self) -> bool:
        return self.outcome in FAILING_OUTCOMES and not self.allowed

    @property
    def turned_fragile(self) -> bool:
        return (self.base_verdict, self.verdict) == ("pass", "fragile")

    @property
    def deserves_warning(self) -> bool:
        """Whether it passes the gate, and someone should look at it all the same."""
        is_newly_fragile = self.verdict == "fragile" and self.base_verdict in ("pass", None)
        return not self.fails and (is_newly_fragile or self.allowed or self.reference_changed)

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
    obstacle: str | None = None
    """Why the gate does not pass, where it saw nothing get worse."""

    @property
    def exit_status(self) -> int:
        return 0 if self.passed else 2 if self.obstacle else 1

    @property
    def failing(self) -> set[str]:
        return {change.candidate for change in self.changes if change.fails}
