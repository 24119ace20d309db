"""All that the checks saw of one candidate. They add to it, and never give a verdict themselves."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kprobe.model.case import Case, Sizes
from kprobe.model.evidence import Evidence
from kprobe.model.finding import Severity
from kprobe.model.result import Failure, FamilyCount, Provenance
from kprobe.model.timing import Profile, Timing
from kprobe.policy.confirmation import Confirmation

Tally = Literal["passed", "failed", "refused", "skipped"]
UNANSWERED = "the problem's own input was not answered"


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
class WorkloadNotes:
    name: str
    first_sighting: int
    sizes: list[Sizes] = field(default_factory=list)
    """Those at which valid cases ran."""
    timing: Timing | None = None
    profile: Profile | None = None
    chrome_trace: str = ""
    is_left_to_pytorch: bool = False
    """Whether its own input, at its own size, is answered without a launch."""


@dataclass
class Observations:
    sightings: list[Sighting] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    planned: list[Case] = field(default_factory=list)
    """The cases that were asked for, before cost or time cut any."""
    unfinished: dict[int, str] = field(default_factory=lambda: {0: UNANSWERED})
    """What a pass still waits for, by the order of each check that has not run."""
    shortfalls: list[str] = field(default_factory=list)
    """Of the checks that ran, and saw too little."""
    workloads: list[WorkloadNotes] = field(default_factory=list)
    provenance: Provenance | None = None
    sanitized: set[str] = field(default_factory=set)
    """The kernels that have been searched for races."""
    repeated_calls: int = 0
    phases: dict[str, float] = field(default_factory=dict)
    """The seconds of each check. The present one is the last."""
    gpu_phases: dict[str, dict[str, float]] = field(default_factory=dict)
    _tallies: dict[tuple[str, Literal["valid", "stretch"]], Counter[str]] = field(default_factory=dict)

    @property
    def workload(self) -> WorkloadNotes:
        return self.workloads[-1]

    def begin_workload(self, name: str) -> None:
        self.workloads.append(WorkloadNotes(name, len(self.sightings)))

    def finish(self, check: int, shortfall: str | None) -> None:
        self.unfinished.pop(check, None)
        self.shortfalls += [shortfall] if shortfall else []

    def report(self, evidence: Evidence) -> None:
        """For what needs no case to prove it."""
        self.sightings.append(Sighting(evidence))

    def remark(self, evidence: Evidence, severity: Severity) -> None:
        if (remark := Remark(evidence, severity)) not in self.remarks:
            self.remarks.append(remark)

    def tally(self, case: Case, outcome: Tally) -> None:
        self._tallies.setdefault((case.family, case.kind), Counter())[outcome] += 1
        for notes in self.workloads[-1:]:
            if case.kind == "valid" and outcome in ("passed", "failed") and case.sizes not in notes.sizes:
                notes.sizes.append(case.sizes)

    def families(self) -> tuple[FamilyCount, ...]:
        return tuple(FamilyCount(family, kind, **counts) for (family, kind), counts in self._tallies.items())

    def note_gap(self, what: str, headline: str | None = None) -> None:
        if (gap := Gap(what, headline)) not in self.gaps:
            self.gaps.append(gap)
