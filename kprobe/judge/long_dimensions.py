"""Where the declared size is out of reach, try sizes at which some dimensions are as long as declared."""

from collections.abc import Callable

from msgspec.structs import replace as changed

from kprobe.fuzz.sizes import Axis, Tier
from kprobe.judge.examiner import Attempt, Examiner
from kprobe.judge.fuzzing import Fuzzing
from kprobe.judge.sizes import Budget, SizePlan
from kprobe.model import runtime_rules as rules
from kprobe.model.case import Case, Sizes
from kprobe.policy.observations import Observations

_MOST_DIMENSIONS = 3
_ONE_SHORT = Budget(4_000_000, 100_000_000)
_MOST_STEPS = 500_000_000


class LongDimensions:
    def __init__(
        self,
        examiner: Examiner,
        observations: Observations,
        fuzzing: Fuzzing,
        size_plan: SizePlan,
        literals: frozenset[int],
    ) -> None:
        self._examiner, self._observations, self._fuzzing, self._literals = examiner, observations, fuzzing, literals
        self._problem, self._size_plan = examiner.case_source.problem, size_plan
        self._has_noted_a_failure = False
        self._is_late: Callable[[], bool] = bool

    def check(self, seed: int, is_late: Callable[[], bool]) -> None:
        self._is_late = is_late
        by_length: dict[int, list[Axis]] = {}
        for axis in sorted(self._problem.axes, key=lambda axis: -axis.declared):
            by_length.setdefault(axis.declared, []).append(axis)
        groups = list(by_length.values())
        shortened = [axes for axes in groups if any(axis.name in self._size_plan.top for axis in axes)]
        for axes in shortened[:_MOST_DIMENSIONS]:
            others = [axis for axis in self._problem.axes if axis not in axes]
            named = [axis for axis in others if axis.declared in self._literals and axis.tier != Tier.BATCH]
            # A kernel may need the declared value of a size that its source mentions.
            if not self._try_one_long(axes, others, [], seed) and named:
                self._try_one_long(axes, others, named, seed)
        for axes in groups[:_MOST_DIMENSIONS]:
            self._try_one_short(axes, seed)

    def _try_one_long(self, axes: list[Axis], others: list[Axis], kept: list[Axis], seed: int) -> bool:
        names = {axis.name for axis in kept}
        base = {name: value for name, value in self._size_plan.top.items() if name not in names}
        short = self._problem.shortest([axis for axis in others if axis not in kept], base)
        sizes = self._problem.longest(axes, short, self._size_plan.reach)
        return sizes is None or self._try(sizes, short, seed)

    def _try_one_short(self, axes: list[Axis], seed: int) -> None:
        """For a length that is a product of sizes, such as a grid's height."""
        sizes = self._problem.shortest(axes, {})
        if sizes and self._problem.cost(sizes).times_over(*_ONE_SHORT) <= 1:
            self._try(sizes, self._size_plan.top | sizes, seed)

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
