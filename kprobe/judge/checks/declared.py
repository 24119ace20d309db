"""Does it build, load and answer the problem's own input, at the largest size in reach, and with its own kernels?"""

from contextlib import suppress

from kprobe.judge.attempts import Attempt
from kprobe.judge.checks import Check
from kprobe.judge.checks.own_weights import settle_weights
from kprobe.judge.checks.provenance import establish_provenance
from kprobe.judge.context import CheckContext
from kprobe.judge.evidence import EvidenceError
from kprobe.model import runtime_rules as rules
from kprobe.policy.observations import UNANSWERED
from kprobe.sizing.budgets import DECLARED_STEPS, EMULATOR, FUZZ
from kprobe.sizing.plan import calls_within_reach

_FUZZING_SHARE = 1 / 3


@Check(0, required=UNANSWERED, each_workload=True, in_replay=True)
def declared(context: CheckContext) -> str | None:
    sizes, count = context.sizes, context.case_count
    with context.room():
        shortfall = _open(context)
    # Builds and the first compilations do not count against the cases.
    context.until = context.resources.clock.now() + _FUZZING_SHARE * context.share * context.options.deadline
    if context.job.replay_only:
        return None
    if sizes.largest != sizes.fuzz and context.is_open:  # the most telling valid cases, which also run at that size
        cases = context.cases.generator.plan(min(count, 2 * sizes.largest_cases), context.options.seed, sizes.largest)
        with suppress(EvidenceError):  # a new worker takes seconds to start, for which nobody else should wait
            context.runner.model.start()
        with context.room():
            context.try_cases([case for case in cases if case.kind == "valid"][1 : sizes.largest_cases])
    return shortfall


def _open(context: CheckContext) -> str | None:
    """Where the candidate is not built for that size, this starts again at one that it is built for."""
    runner, sizes, attempt = context.runner, context.sizes, _at_the_largest_size(context)
    plain = context.cases.plain(sizes.largest)
    if attempt.skipped:
        raise EvidenceError(context.cases.why_unanswered(plain))
    attempt = settle_weights(context, attempt)
    runner.vary_weights()
    shortfall = establish_provenance(context, attempt)
    if context.is_open:
        context.log.note(plain, attempt)
    if attempt.evidence is None:
        return shortfall
    if context.is_open and sizes.fallback is not None:
        sizes.largest = sizes.fallback
    return _open(context) if context.is_open and sizes.largest not in sizes.unfit else UNANSWERED


def _at_the_largest_size(context: CheckContext) -> Attempt:
    """That is the largest which is worth the wait, so the plan may change."""
    runner, sizes, plain = context.runner, context.sizes, context.cases.plain
    if sizes.fallback == sizes.largest:
        sizes.largest_cases = 1
        return runner.run(plain(sizes.largest))
    most_steps = EMULATOR.steps if sizes.largest else DECLARED_STEPS
    attempt = runner.run(plain(sizes.largest), most_steps)
    # To be cut short can also end a process.
    was_lost = attempt.evidence and attempt.evidence.rule is rules.DIED and "steps" in runner.capabilities
    if was_lost or attempt.steps > most_steps:
        sizes.largest = sizes.lighter(sizes.largest, EMULATOR.steps, runner.effort)
        sizes.fuzz = min(sizes.largest, sizes.fuzz, key=lambda each: sizes.space.costs.cost(each).elements)
        attempt = runner.run(plain(sizes.largest))
    sizes.largest_cases = min(sizes.largest_cases, calls_within_reach(attempt.steps, least=2))
    if attempt.evidence and attempt.evidence.rule is rules.TOO_SLOW and sizes.largest != sizes.fuzz:
        sizes.largest, sizes.reach = sizes.fuzz, FUZZ
        return runner.run(plain(sizes.largest))
    return attempt
