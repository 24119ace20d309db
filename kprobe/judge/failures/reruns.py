"""Run a failing case again where that can decide, as cheaply as will do."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from kprobe.fuzz.instance import InvalidCaseError
from kprobe.judge.attempts import Attempt
from kprobe.judge.evidence import EvidenceError, from_fault
from kprobe.judge.runner import POISONS, Runner
from kprobe.model import runtime_rules as rules
from kprobe.model.case import Case
from kprobe.model.evidence import Evidence
from kprobe.oracle.comparison import compare_structure, compare_written
from kprobe.sizing.budgets import CONFIRMING, FUZZ, LONG_AXES
from kprobe.sizing.fit import fit
from kprobe.wire.messages import Called, CallRequest

SEQUENCES: dict[str, Callable[[Runner, Case], Attempt]] = {}
"""A case with one of these choices stands for a sequence of calls, which the check that made it can repeat."""

_NO_ANSWER = Evidence(rules.UNPROVEN, "the reference has no answer there")
_TOO_LARGE = Evidence(rules.TOO_SLOW, "the reference would take too long")
_ORDERS_BLOCKS = re.compile(r"(?i)atomic|__threadfence|grid_group|this_grid")


def attempt_any(runner: Runner, case: Case) -> Attempt:
    return next((SEQUENCES[name] for name in case.choices if name in SEQUENCES), Runner.run)(runner, case)


def is_sequence(case: Case) -> bool:
    return not SEQUENCES.keys().isdisjoint(case.choices)


def rerun(runner: Runner, first: Evidence, case: Case) -> Evidence | None:
    """The policy's `Rerun`, for a failure that gave the evidence `first`."""
    if is_sequence(case):
        return rerun(runner, first, runner.cases.plain(case.sizes)) or _evidence_of(attempt_any(runner, case))
    is_emulated = "steps" in runner.capabilities
    if is_emulated and first.of_host_code and (proof := _raised_without_launches(runner, first, case)):
        return proof
    if is_emulated and runner.cases.generator.space.excess(case.sizes, CONFIRMING) > 1:
        return _stray_in_the_edges(runner, first, case) or _TOO_LARGE
    attempt = runner.run_afresh(case, most_steps=LONG_AXES.steps)
    if attempt.called and attempt.evidence and attempt.evidence.rule is rules.TOO_SLOW:
        if proof := _before_the_cut(runner, first, case, attempt.called) or _stray_in_the_edges(runner, first, case):
            return proof
        if attempt.steps <= CONFIRMING.steps:
            attempt = runner.run_afresh(case, most_steps=CONFIRMING.steps)
    return _evidence_of(attempt)


def _raised_without_launches(runner: Runner, first: Evidence, case: Case) -> Evidence | None:
    """The same exception again, where the host decides all shapes."""
    if runner.cases.operators(fit(runner.cases.generator.space, FUZZ)).shapes_may_follow_values:
        return None
    raised = _call_unanswered(runner, case, CallRequest(skip_launches=True)).raised
    again = runner.model.explain(raised, rules.RAISED, "the call") if raised else None
    return again if again and again.of_host_code and again.is_like(first) else None


def _stray_in_the_edges(runner: Runner, first: Evidence, case: Case) -> Evidence | None:
    """The same stray access again. Only in a call's first launch do the blocks that are left out change nothing."""
    if first.rule is not rules.OUT_OF_BOUNDS or _may_order_blocks(runner):
        return None
    called = _call_unanswered(runner, case, CallRequest(edges_only=True, most_steps=LONG_AXES.steps))
    seen = map(from_fault, called.faults if called.launches == 1 else ())
    return next((each for each in seen if each.is_like(first)), None)


def _call_unanswered(runner: Runner, case: Case, request: CallRequest) -> Called:
    """In a worker of its own, since half a call spoils what a candidate keeps. It shows nothing if it fails."""
    runner.model.stop()
    try:
        runner.model.load(runner.cases.materialise(case))
        return runner.model.call(request)
    except (EvidenceError, InvalidCaseError):
        return Called()
    finally:
        runner.model.stop()


def _may_order_blocks(runner: Runner) -> bool:
    return any(map(_ORDERS_BLOCKS.search, runner.model.source_texts()))


def _before_the_cut(runner: Runner, first: Evidence, case: Case, called: Called) -> Evidence | None:
    """What follows a launch that was cut short works on rubbish, so only the same fault again counts."""
    if seen := runner.assess(replace(called, raised=None)):  # the cut itself raises
        return seen if seen.is_like(first) else None
    try:
        if first.of_structure and not runner.cases.operators(case.sizes).shapes_may_follow_values:
            return wrong_structure(runner, case, CallRequest(most_steps=1, outlives_the_cut=True))
        return _wrong_so_far(runner, case)
    except (EvidenceError, InvalidCaseError):
        return None


def wrong_structure(runner: Runner, case: Case, request: CallRequest) -> Evidence | None:
    """For a call whose kernels do not finish: the values are rubbish, but the host decides the shapes."""
    solved = runner.solve(case)
    runner.model.load(solved.instance)
    if runner.model.call(request).raised:
        return None
    actual = runner.fetch(solved)
    mismatch = None if isinstance(actual, Evidence) else compare_structure(solved.expectation, actual)
    return Evidence(rules.MISMATCH, mismatch.message, of_structure=True) if mismatch else None


def _wrong_so_far(runner: Runner, case: Case) -> Evidence | None:
    """The blocks of a launch have no order. So what one stores in the result is final, unless atomics are at work,
    or another launch or an operator follows."""
    if runner.stated.has_let_through or _may_order_blocks(runner):
        return None
    solved, outputs = runner.solve(case), []
    runner.model.load(solved.instance)
    for skip in (True, False):
        called = runner.model.call(
            CallRequest(poison=POISONS[1], skip_launches=skip, most_steps=LONG_AXES.steps, outlives_the_cut=True)
        )
        if called.raised or called.launches != 1 or not called.ends_with_launch:
            return None
        runner.seen.note(called)
        outputs.append(runner.fetch(solved))
    mismatch = compare_written(solved.expectation, outputs[0], outputs[1], runner.tolerance())
    return runner.explain(mismatch, called) if mismatch else None


def _evidence_of(attempt: Attempt) -> Evidence | None:
    return _NO_ANSWER if attempt.skipped else attempt.evidence
