"""Try a candidate with the weights that its own constructor makes, where carrying the reference's tells too little."""

from kprobe.judge.examiner import Attempt, Examiner
from kprobe.judge.oracle import Redrawn
from kprobe.model import runtime_rules as rules
from kprobe.model.case import Sizes
from kprobe.model.evidence import Evidence


class OwnWeightsCheck:
    """Made while the worker holds the model at `top`, the size nearest to the declared one."""

    def __init__(self, examiner: Examiner, top: Sizes) -> None:
        self._examiner, self._top = examiner, top
        found = examiner.runner.weights.redrawn
        if examiner.case_source.problem.touches_constructor(top):
            # A smaller layer draws larger values, so a spread that was worked out for the declared one looks too small.
            found = tuple(each for each in found if not 0 < each.spread < each.reference_spread)
        self._redrawn = next(iter(found), None)

    def settle(self, outcome: Attempt) -> Attempt:
        """A mismatch with weights that were only guessed proves nothing. Its own may be right, and then they stay."""
        is_unproven = outcome.evidence is not None and outcome.evidence.rule is rules.UNPROVEN
        if not (is_unproven and self._examiner.runner.weights.doubtful):
            return outcome
        own = self._with_own_weights(self._top)
        if own.evidence is None and not own.skipped:
            return own
        self._examiner.runner.carry_weights(True)
        if self._redrawn and own.evidence and own.evidence.rule is rules.MISMATCH:
            return Attempt(_evidence(self._redrawn, own.evidence, "the reference's weights could not be given to it"))
        return outcome

    def check(self, sizes: Sizes) -> Evidence | None:
        """For a candidate that is right with the reference's weights."""
        if self._redrawn is None or not self._examiner.runner.weights.names:
            return None
        own = self._with_own_weights(sizes).evidence
        self._examiner.runner.carry_weights(True)
        self._examiner.runner.construct(sizes)
        if own and own.rule is rules.MISMATCH:
            return _evidence(self._redrawn, own, "given the reference's weights, it is right")
        return None

    def _with_own_weights(self, sizes: Sizes) -> Attempt:
        self._examiner.runner.carry_weights(False)
        return self._examiner.attempt(self._examiner.case_source.plain(sizes))


def _evidence(weight: Redrawn, mismatch: Evidence, note: str) -> Evidence:
    start = f"with a spread of {weight.spread:.2g}" if weight.spread else "as a constant"
    message = (
        f"`{weight.name}` starts {start}, where the reference draws `{weight.reference_name}` with a spread of "
        f"{weight.reference_spread:.2g}: neither a seed nor a checkpoint makes it the reference's model"
    )
    return Evidence(rules.OTHER_WEIGHTS, message, notes=(f"as constructed, its {mismatch.message}", note))
