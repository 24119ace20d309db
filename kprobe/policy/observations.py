"""All that the checks saw of one candidate. They add to it, and never give a verdict themselves."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kprobe.model.case import Case, Sizes
from kprobe.model.evidence import Evidence
from kprobe.model.finding import Severity
from kprobe.model.result import Failure, FamilyCount
from kprobe.policy.confirmation import Confirmation

Tally = Literal["passed", "failed", "refused", "skipped"]
CheckName = Literal["declared", "provenance", "repeats", "state"]


class Sighting(NamedTuple):
    evidence: Evidence
    case: Case | None = None
    """None for what no case led to, such as a failure to import."""
    confirmation: Confirmation | None = None
    """For a valid case at a smaller size. Without one, that proves nothing."""
    failure: Failure | None = None


class Remark(NamedTuple):
    evidence: Evidence
    severity: Severity


class Gap(NamedTuple):
    what: str
    """Goes on from "Not checked:"."""
    headline: str | None = None
    """For a gap so large that the summary must name it."""


@dataclass
class Observations:
    sightings: list[Sighting] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    planned: Sequence[Case] = ()
    """The cases that were asked for, before cost or time cut any."""
    unfinished: set[CheckName] = field(default_factory=lambda: {"declared", "provenance", "repeats", "state"})
    """The checks that a pass still waits for."""
    sizes: list[Sizes] = field(default_factory=list)
    """Those at which valid cases ran."""
    repeated_calls: int = 0
    _tallies: dict[tuple[str, Literal["valid", "stretch"]], Counter[str]] = field(default_factory=dict)

    def tally(self, case: Case, outcome: Tally) -> None:
        self._tallies.setdefault((case.family, case.kind), Counter())[outcome] += 1
        if case.kind == "valid" and outcome in ("passed", "failed") and case.sizes not in self.sizes:
            self.sizes.append(case.sizes)

    def families(self) -> tuple[FamilyCount, ...]:
        return tuple(FamilyCount(family, kind, **counts) for (family, kind), counts in self._tallies.items())

    def note_gap(self, what: str, headline: str | None = None) -> None:
        if (gap := Gap(what, headline)) not in self.gaps:
            self.gaps.append(gap)
