"""What a result says beside its verdict: remarks, and what was never tried."""

from kprobe.judge.context import CheckContext
from kprobe.model import runtime_rules as rules
from kprobe.model.evidence import Evidence


def add_standing_remarks(context: CheckContext) -> None:
    runner, model, cases, options = context.runner, context.runner.model, context.cases, context.options
    remark, note_gap = context.observations.remark, context.observations.note_gap
    if runner.seen.uses_tf32 and options.allow_tf32:
        remark(Evidence(rules.USES_TF32, "it multiplies matrices in TF32, and is judged at that precision"), "warning")
    if unmatched := model.weights.unmatched:
        names = ", ".join(f"`{name}`" for name in unmatched[:6])
        remark(Evidence(rules.UNMATCHED_WEIGHTS, f"nothing in it matches the reference's {names}"), "note")
        note_gap(f"other values of {len(unmatched)} weights, which could not be matched")
    if cases.weakness:
        remark(Evidence(rules.WEAK_PROBLEM, f"the problem is weak: {cases.weakness}"), "note")
    for sentence in model.missing_guards:
        remark(Evidence(rules.WEAK_SANDBOX, sentence), "note")
    if context.sizes.largest and {} not in context.observations.workload.sizes:
        note_gap("the declared size, which is out of this device's reach", "the declared size is out of reach")
    if not options.backward:
        note_gap("the backward pass (--backward checks it)")
    if "time" not in runner.capabilities:
        if any(built.uses_blackwell for built in model.built()):
            note_gap("that the emulator's Blackwell instructions agree with hardware: they were not compared with it")
        if runner.seen.defines_kernels:
            note_gap("races between a Triton load and a store")
        note_gap("speed, which needs a GPU")
