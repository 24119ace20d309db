"""The gate's rules: what each difference from the base means."""

from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from kprobe.gate.speed import Speed
from kprobe.model.comparison import Change, Comparison, Outcome
from kprobe.model.result import Result
from kprobe.model.runtime_rules import REFERENCE_FAILED
from kprobe.model.verdict import VERDICTS, Verdict, is_accepted
from kprobe.report.phrases import duration
from kprobe.timing.statistics import LEAST_SLOWDOWN


def changed(base: Result, head: Result, speed: Speed | None, *, strict: bool, renamed_from: str | None) -> Change:
    """`speed` is None where the two were not timed under the same conditions."""
    other_problem = reference_changed(base, head)
    speed = speed if is_accepted(base.verdict) and is_accepted(head.verdict) and not other_problem else None
    outcome, reason = _by_verdict(base, head, strict)
    if speed and speed.answer == "slower" and outcome != "worse":
        outcome, reason = "slower", _times(speed)
    elif speed and outcome == "ok":
        reason += f" {_times(speed)}"
    return Change(
        candidate=head.candidate,
        outcome=outcome,
        reason=reason,
        verdict=head.verdict,
        base_verdict=base.verdict,
        renamed_from=renamed_from,
        reference_changed=other_problem,
        time_ratio=speed.ratio if speed else None,
        notes=tuple(_notes(base, head, speed, renamed_from)),
    )


def added(head: Result, *, strict: bool) -> Change:
    outcome: Outcome = "ok" if is_accepted(head.verdict, strict=strict) else "new failure"
    return Change(
        candidate=head.candidate,
        outcome=outcome,
        reason=_because(f"New, with the verdict {head.verdict}", head),
        verdict=head.verdict,
    )


def removed(name: str, verdict: Verdict | None = None) -> Change:
    return Change(candidate=name, outcome="removed", reason="Only the base has it.", base_verdict=verdict)


def conclude(base: str, changes: Iterable[Change], max_slowdown: float, notes: Sequence[str]) -> Comparison:
    ordered = sorted(changes, key=lambda change: (get_args(Outcome).index(change.outcome), change.candidate))
    passed = not any(change.fails for change in ordered)
    return Comparison(base=base, passed=passed, max_slowdown=max_slowdown, changes=tuple(ordered), notes=tuple(notes))


def reference_changed(base: Result, head: Result) -> bool:
    return bool(base.reference_hash and head.reference_hash) and base.reference_hash != head.reference_hash


def _by_verdict(base: Result, head: Result, strict: bool) -> tuple[Outcome, str]:
    fall = VERDICTS.index(base.verdict) - VERDICTS.index(head.verdict)
    story = _because(f"From {base.verdict} to {head.verdict}" if fall else f"As before, {head.verdict}", head)
    if is_accepted(head.verdict, strict=strict):
        return "better" if fall < 0 else "ok", story
    # One memory bug can show as wrong in one run and as a crash in the next.
    flickers = not is_accepted(base.verdict) and base.verdict != "inconclusive" and _is_same_code(base, head)
    if _has_no_reference(head) and not _has_no_reference(base):
        return "worse", story
    return "worse" if fall > 0 and not flickers else "known failure", story


def _has_no_reference(result: Result) -> bool:
    return any(finding.rule == REFERENCE_FAILED.code for finding in result.findings)


def _because(story: str, result: Result) -> str:
    cause = result.summary.rstrip(".") if result.verdict != "pass" else ""
    return f"{story}: {cause}." if cause else f"{story}."


def _is_same_code(base: Result, head: Result) -> bool:
    def code(result: Result) -> tuple[object, ...]:
        return result.candidate_hash, result.reference_hash, result.libraries, sorted(result.sources.values())

    return bool(head.candidate_hash) and head.verdict != "broken" and code(base) == code(head)


def _notes(base: Result, head: Result, speed: Speed | None, renamed_from: str | None) -> Iterator[str]:
    if renamed_from:
        yield f"Renamed from {renamed_from}."
    if reference_changed(base, head):
        yield "The reference changed: each side was judged against its own, and their times were not compared."
    if not is_accepted(base.verdict) and base.verdict != head.verdict and base.summary:
        yield f"The base is {base.verdict}: {base.summary.rstrip('.')}."
    if base.verdict == "pass" and head.verdict == "fragile":
        yield "Only --strict makes a fragile verdict fail."
    if head.retryable:
        yield "The machine was the limit, so another try may tell."
    if speed and speed.answer == "cannot tell":
        yield "The measurements cannot tell whether it is over the limit."
    if speed and speed.answer == "not slower" and speed.ratio.low > 1 and speed.new < speed.old + LEAST_SLOWDOWN:
        yield f"A slow-down of under {LEAST_SLOWDOWN:g} µs never fails the gate."
    if speed and speed.answer != "not slower":
        yield from speed.spoilers


def _times(speed: Speed) -> str:
    low, median, high = (f"{factor - 1:+.1%}" for factor in (speed.ratio.low, speed.ratio.median, speed.ratio.high))
    return f"Time went from {duration(speed.old)} to {duration(speed.new)}: {median} ({low} to {high})."
