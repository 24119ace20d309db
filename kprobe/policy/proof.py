"""A conviction needs proof: what one sighting is worth."""

from dataclasses import replace
from typing import NamedTuple

from kprobe.model import runtime_rules as rules
from kprobe.model.evidence import Evidence
from kprobe.model.verdict import Verdict
from kprobe.policy.confirmation import Confirmed, OnlyAtOtherSizes, Unproven
from kprobe.policy.observations import Sighting


class Weighed(NamedTuple):
    verdict: Verdict
    evidence: Evidence
    """As it is to be reported."""
    summary: str


def weigh(sighting: Sighting) -> Weighed | None:
    """None if it counts for nothing, as a clear refusal of a stretch input does."""
    evidence, case, confirmation, _ = sighting
    rule = evidence.rule
    if rule.verdict == "fragile":
        return Weighed("fragile", evidence, f"right in what it returns, but {evidence.message}")
    if case is None or rule.proof == "anywhere":
        return Weighed(rule.verdict, evidence, evidence.message)
    if case.kind == "stretch" or isinstance(confirmation, OnlyAtOtherSizes):
        return None if evidence.refusal or rule.verdict == "inconclusive" else _on_a_stretch_input(sighting)
    if not case.sizes or isinstance(confirmation, Confirmed) or rule.verdict == "inconclusive":
        return Weighed(rule.verdict, evidence, evidence.message)
    reason = confirmation.reason if isinstance(confirmation, Unproven) else "it was not tried at the declared size"
    where = ", ".join(f"{name}={value}" for name, value in case.sizes.items())
    message = f"{reason}, and at {where}: {evidence.message}"
    return Weighed("inconclusive", replace(evidence, rule=rules.UNPROVEN, message=message), message)


def _on_a_stretch_input(sighting: Sighting) -> Weighed:
    evidence, failure = sighting.evidence, sighting.failure
    notes = (*evidence.notes, f"on a stretch input: {failure.description}") if failure else evidence.notes
    summary = f"right on valid inputs; on a stretch input: {evidence.message}"
    return Weighed("fragile", replace(evidence, notes=notes), summary)
