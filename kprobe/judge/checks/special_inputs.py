"""Is it right on values that are never drawn but mean something to the reference, and on empty inputs?"""

from kprobe.judge.checks import Check
from kprobe.judge.context import CheckContext


@Check(25)
def special_inputs(context: CheckContext) -> None:
    cases, sizes, options = context.cases, context.sizes.fuzz, context.options
    if not context.wants_stretch_cases or sizes in context.sizes.unfit:
        return
    if cases.is_on_gpu(sizes):  # an index that the reference refuses would cost the judge its GPU
        context.observations.note_gap("special values and empty inputs, since no size is small enough to try them")
        return
    can_repeat = options.backward and not (cases.keeps_state or context.runner.model.may_write)
    for case in cases.special.plan(options.seed, sizes, backward=can_repeat):
        if not context.is_open:
            return
        if context.is_late():
            context.observations.note_gap("some special values: the time for this candidate ran out")
            return
        if not (attempt := context.runner.run(case)).skipped:  # the reference gives that one no meaning after all
            context.log.note(case, attempt)
