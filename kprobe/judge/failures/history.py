"""A worker serves case after case, with other weights and sizes, and some of them without its launches.

That is kprobe's doing, so it is ruled out first.
"""

from contextlib import suppress
from dataclasses import replace

from msgspec.structs import replace as changed

from kprobe.fuzz.instance import InvalidCaseError
from kprobe.judge.attempts import Attempt
from kprobe.judge.evidence import EvidenceError
from kprobe.judge.runner import Runner
from kprobe.model import runtime_rules as rules
from kprobe.model.case import Case
from kprobe.model.evidence import Evidence
from kprobe.policy.observations import Observations
from kprobe.wire.messages import CallRequest

_MOST_REPLAYED = 48
_BY_CHANCE = "a new worker passes this case: the fault depends on chance, or on many earlier calls"


def rule_out_history(runner: Runner, observations: Observations, case: Case, failed: Attempt) -> Attempt:
    """What came of a valid case that failed, once what kprobe did before it is ruled out."""
    evidence, earlier, skipped = failed.evidence, runner.model.history[:-1], runner.model.skipped
    if evidence is None or evidence.rule.verdict not in ("wrong", "crash"):
        return failed
    has_varied = any(each.sizes != case.sizes or _has_weights(each) or _has_weights(case) for each in earlier)
    may_be_stale = has_varied and evidence.rule.proof != "anywhere"
    if not (may_be_stale or skipped):
        return failed
    alone = runner.run_afresh(case)
    if alone.evidence or alone.skipped:
        return alone if may_be_stale and alone.evidence and alone.evidence.rule.verdict != "inconclusive" else failed
    seeded = changed(case, choices={name: value for name, value in case.choices.items() if name != "weights"})
    if runner.run_afresh(changed(runner.cases.plain(case.sizes), seed=case.seed + 1), seeded).evidence:
        return failed  # other inputs alone bring it about
    if not _recurs(runner, earlier, case):
        if skipped and _recurs_after_skipping(runner, earlier, skipped, case):
            return alone
        return replace(failed, evidence=evidence.noting(_BY_CHANCE))
    if not may_be_stale:
        return failed
    runner.model.discard_model()
    runner.model.renewal = "worker" if runner.run(case).evidence else "model"
    if not any(each.evidence.rule is rules.STALE_STATE for each in observations.sightings):
        observations.report(_stale(evidence, case, earlier))
    return alone


def _recurs(runner: Runner, earlier: list[Case], case: Case) -> bool:
    short = earlier[:1] + earlier[1:][-1:]
    histories = [short, earlier[:1] + earlier[1:][-_MOST_REPLAYED:]] if len(earlier) > len(short) else [short]
    return any(runner.run_afresh(*history, case).evidence for history in histories)


def _recurs_after_skipping(runner: Runner, earlier: list[Case], skipped: list[int], case: Case) -> bool:
    runner.model.stop()
    for position, each in enumerate(earlier[:_MOST_REPLAYED]):
        with suppress(EvidenceError, InvalidCaseError):
            runner.model.load(runner.solve(each).instance)
            runner.model.call(CallRequest(skip_launches=position in skipped))
    recurs = runner.run(case).evidence is not None
    runner.model.stop()
    return recurs


def _has_weights(case: Case) -> bool:
    return "weights" in case.choices


def _stale(evidence: Evidence, case: Case, earlier: list[Case]) -> Evidence:
    changes = ["weights"] if any(map(_has_weights, (*earlier, case))) else []
    changes += ["sizes"] if any(each.sizes != case.sizes for each in earlier) else []
    message = f"only until its {' or '.join(changes)} change: it keeps something from earlier calls"
    notes = (f"after the change, {evidence.message}", *evidence.notes)
    return Evidence(rules.STALE_STATE, message, evidence.place, line=evidence.line, notes=notes)
