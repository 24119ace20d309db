"""Where the declared size is out of reach, try sizes at which some dimensions are as long as declared."""

from collections.abc import Callable

from msgspec.structs import replace as changed

from kprobe.fuzz.fit import ladder, value_of, with_value
from kprobe.fuzz.sizes import Knob, Tier
from kprobe.judge.examiner import Examiner, Outcome
from kprobe.judge.fuzzing import Fuzzing
from kprobe.judge.record import Record
from kprobe.judge.sizes import Budget
from kprobe.judge.stand_ins import is_within_overreach
from kprobe.model import runtime_rules as rules
from kprobe.model.case import Case, Sizes

_MOST_DIMENSIONS = 3
_ONE_SHORT = Budget(4_000_000, 100_000_000)
_MOST_STEPS = 500_000_000
_CONFIRMING_STEPS = 4_000_000_000


class LongDimensions:
    def __init__(self, examiner: Examiner, record: Record, fuzzing: Fuzzing, literals: frozenset[int]) -> None:
        self._examiner, self._record, self._fuzzing, self._literals = examiner, record, fuzzing, literals
        self._problem, self._ladder = examiner.book.problem, fuzzing.ladder
        self._has_weighed_a_failure = False

    def check(self, seed: int) -> None:
        by_length: dict[int, list[Knob]] = {}
        for knob in sorted(self._problem.knobs, key=lambda knob: -knob.declared):
            by_length.setdefault(knob.declared, []).append(knob)
        groups = list(by_length.values())
        shortened = [knobs for knobs in groups if any(knob.name in self._ladder.top for knob in knobs)]
        for knobs in shortened[:_MOST_DIMENSIONS]:
            others = [knob for knob in self._problem.knobs if knob not in knobs]
            named = [knob for knob in others if knob.declared in self._literals and knob.tier != Tier.BATCH]
            # A kernel may need the declared value of a size that its source mentions.
            if not self._try_one_long(knobs, others, [], seed) and named:
                self._try_one_long(knobs, others, named, seed)
        for knobs in groups[:_MOST_DIMENSIONS]:
            self._try_one_short(knobs, seed)

    def _try_one_long(self, knobs: list[Knob], others: list[Knob], kept: list[Knob], seed: int) -> bool:
        names = {knob.name for knob in kept}
        base = {name: value for name, value in self._ladder.top.items() if name not in names}
        short = self._problem.shortest([knob for knob in others if knob not in kept], base)
        sizes = self._problem.longest(knobs, short, self._ladder.reach)
        fine = value_of(knobs[0], short)
        return sizes is None or self._try(sizes, short, seed, lambda case: self._confirmation(case, knobs, fine))

    def _try_one_short(self, knobs: list[Knob], seed: int) -> None:
        """For a length that is a product of sizes, such as a grid's height. Only the declared size could confirm it."""
        sizes = self._problem.shortest(knobs, {})
        if sizes and self._problem.cost(sizes).times_over(*_ONE_SHORT) <= 1:
            self._try(sizes, self._ladder.top | sizes, seed, lambda _: Outcome(skipped=True))

    def _try(self, sizes: Sizes, control: Sizes, seed: int, confirm: Callable[[Case], Outcome]) -> bool:
        """False if the candidate also fails at `control`, so that the short dimensions are to blame."""
        if self._record.is_decided or self._has_weighed_a_failure:
            return True
        case = [each for each in self._problem.plan(2, seed, sizes) if each.kind == "valid"][-1]
        outcome = self._attempt(case, sizes)
        if outcome.evidence is None:
            self._fuzzing.weigh(case, outcome)
        elif _fails(outcome):
            without_length = self._attempt(case, control)
            if without_length.evidence or without_length.skipped:
                return False
            self._has_weighed_a_failure = True
            self._fuzzing.weigh_confirmed(case, outcome.evidence, confirm(case))
        return True

    def _confirmation(self, case: Case, knobs: list[Knob], fine: int) -> Outcome:
        """With the other sizes as declared, since the kernel may be built for those. Only the batch stays short."""
        length = value_of(knobs[0], case.sizes)
        for shorter in (rung for rung in ladder(knobs[0].declared) if fine < rung < value_of(knobs[0], case.sizes)):
            if not _fails(self._attempt(case, with_value(case.sizes, knobs, shorter))):
                break
            length = shorter
        batches = [knob for knob in self._problem.knobs if knob.tier == Tier.BATCH and knob not in knobs]
        sizes = with_value(self._problem.shortest(batches, {}), knobs, length)
        if not is_within_overreach(self._problem, sizes, self._ladder):
            return Outcome(skipped=True)
        return self._attempt(case, sizes, _CONFIRMING_STEPS)

    def _attempt(self, case: Case, sizes: Sizes, most_steps: int = _MOST_STEPS) -> Outcome:
        return self._examiner.attempt(changed(case, sizes=sizes), most_steps)


def _fails(outcome: Outcome) -> bool:
    """To be cut short can also end a process, so that is no failure here."""
    rule = outcome.evidence.rule if outcome.evidence else None
    return rule is not None and rule.verdict in ("wrong", "crash") and rule is not rules.DIED
