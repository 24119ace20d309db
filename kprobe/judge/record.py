"""Gather evidence into findings, and findings into a verdict."""

from collections import Counter
from typing import Literal

from kprobe.judge.evidence import Evidence
from kprobe.judge.places import Places
from kprobe.model.case import Case, Sizes
from kprobe.model.finding import Finding, Severity
from kprobe.model.result import Failure, FamilyCount
from kprobe.model.verdict import VERDICTS, Verdict

Tally = Literal["passed", "failed", "refused", "skipped"]


class Record:
    def __init__(self, places: Places, *, strict: bool) -> None:
        self._places, self._strict = places, strict
        self._tallies: dict[tuple[str, Literal["valid", "stretch"]], Counter[str]] = {}
        self.verdict: Verdict = "pass"
        self.summary = ""
        self.rule: str | None = None
        """The code of the finding that gave the verdict."""
        self.failure: Failure | None = None
        self.findings: list[Finding] = []
        self.sizes: list[Sizes] = []
        self.not_checked: list[str] = []
        self.repeated_calls = 0

    @property
    def is_decided(self) -> bool:
        """Whether further cases are of no use."""
        return self.verdict not in ("pass", "fragile")

    def tally(self, case: Case, outcome: Tally) -> None:
        self._tallies.setdefault((case.family, case.kind), Counter())[outcome] += 1
        if case.kind == "valid" and outcome in ("passed", "failed") and case.sizes not in self.sizes:
            self.sizes.append(case.sizes)

    def families(self) -> tuple[FamilyCount, ...]:
        return tuple(FamilyCount(family, kind, **counts) for (family, kind), counts in self._tallies.items())

    def hold(self, evidence: Evidence, failure: Failure | None = None) -> None:
        """Count the evidence in full, as on a valid input."""
        verdict = evidence.rule.verdict
        self.remark(evidence, "warning" if verdict == "inconclusive" else "error")
        if self._lower_to(verdict, evidence.message, failure):
            self.rule = evidence.rule.code

    def hold_as_fragile(self, evidence: Evidence, failure: Failure | None = None) -> None:
        """`failure` is the stretch case that showed it, if one did."""
        notes = [f"on a stretch input: {failure.description}"] if failure else []
        self.remark(evidence, "error" if self._strict else "warning", *notes)
        summary = "right on valid inputs; on a stretch input:" if failure else "right in what it returns, but"
        if self._lower_to("fragile", f"{summary} {evidence.message}", failure):
            self.rule = evidence.rule.code

    def adopt(self, other: "Record", codes: frozenset[str]) -> bool:
        """Take over another record's findings under these rules, and its verdict if one of them gave it."""
        findings = [finding for finding in other.findings if finding.rule in codes]
        if not findings or (self.is_decided and not other.is_decided):
            return False
        self.findings[:0] = findings
        if other.rule in codes:
            if other.verdict == self.verdict:
                self.summary = other.summary
            self._lower_to(other.verdict, other.summary, other.failure)
        return other.rule in codes

    def remark(self, evidence: Evidence, severity: Severity, *notes: str) -> None:
        path, line, column = self._places.find(evidence.place, evidence.line)
        if evidence.other_place and (other := self._places.find(evidence.other_place, None))[:2] != (path, line):
            notes = (f"the other access is at {other[0]}:{other[1]}", *notes)
        rule, notes = evidence.rule, (*evidence.notes, *notes)
        self.findings.append(Finding(rule.code, severity, path, line, column, evidence.message, None, rule.help, notes))

    def _lower_to(self, verdict: Verdict, summary: str, failure: Failure | None) -> bool:
        if VERDICTS.index(verdict) >= VERDICTS.index(self.verdict):
            return False
        self.verdict, self.summary, self.failure = verdict, summary, failure
        return True
