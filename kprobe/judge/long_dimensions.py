"""Where the declared size is out of reach, try sizes at which some dimensions are as long as declared."""

from collections.abc import Callable

from msgspec.structs import replace as changed

from kprobe.fuzz.sizes import Knob, Tier
from kprobe.judge.examiner import Attempt, Examiner
from kprobe.judge.fuzzing import Fuzzing
from kprobe.judge.sizes import Budget, Ladder
from kprobe.model import runtime_rules as rules
from kprobe.model.case import Case, Sizes
from kprobe.policy.observations import Observations

_MOST_DIMENSIONS = 3
_ONE_SHORT = Budget(4_000_000, 100_000_000)
_MOST_STEPS = 500_000_000


class LongDimensions:
    def __init__(
        self, examiner: Examiner, observations: Observations, fuzzing: Fuzzing, ladder: Ladder, literals: frozenset[int]
    ) -> None:
        self._examiner, self._observations, self._fuzzing, self._literals = examiner, observations, fuzzing, literals
        self._problem, self._ladder = examiner.book.problem, ladder
        self._has_noted_a_failure = False
        self._is_late: Callable[[], bool] = bool

    def check(self, seed: int, is_late: Callable[[], bool]) -> None:
        self._is_late = is_late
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
        return sizes is None or self._try(sizes, short, seed)

    def _try_one_short(self, knobs: list[Knob], seed: int) -> None:
        """For a length that is a product of sizes, such as a grid's height."""
        sizes = self._problem.shortest(knobs, {})
        if sizes and self._problem.cost(sizes).times_over(*_ONE_SHORT) <= 1:
            self._try(sizes, self._ladder.top | sizes, seed)

    def _try(self, sizes: Sizes, control: Sizes, seed: int) -> bool:
        """False if the candidate also fails at `control`, so that the short dimensions are to blame."""
        if self._has_noted_a_failure:
            return True
        if self._is_late():
            self._observations.note_gap("some long dimensions: the time for this candidate ran out")
            return True
        case = [each for each in self._problem.plan(2, seed, sizes) if each.kind == "valid"][-1]
        attempt = self._attempt(case, sizes)
        if attempt.evidence is None:
            self._fuzzing.note(case, attempt)
        elif _fails(attempt):
            without_length = self._attempt(case, control)
            if without_length.evidence or without_length.skipped:
                return False
            self._has_noted_a_failure = True
            self._fuzzing.note(case, attempt)
        else:
            self._observations.note_gap("some long dimensions, which the emulator cannot afford")
        return True

    def _attempt(self, case: Case, sizes: Sizes) -> Attempt:
        return self._examiner.attempt(changed(case, sizes=sizes), _MOST_STEPS)


def _fails(outcome: Attempt) -> bool:
    """To be cut short can also end a process, so that is no failure here."""
    rule = outcome.evidence.rule if outcome.evidence else None
    return rule is not None and rule.verdict in ("wrong", "crash") and rule is not rules.DIED
