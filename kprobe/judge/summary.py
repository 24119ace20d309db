"""What a result says beside its verdict: remarks, and what was tried and what was not."""

from dataclasses import replace

from kprobe.fuzz.case_generator import CaseGenerator
from kprobe.judge.evidence import from_fault
from kprobe.judge.examiner import Examiner
from kprobe.model import runtime_rules as rules
from kprobe.model.case import Sizes
from kprobe.model.evidence import Evidence
from kprobe.model.finding import Severity
from kprobe.model.result import Coverage
from kprobe.policy.observations import Observations, Remark


def add_remarks(examiner: Examiner, observations: Observations, top: Sizes) -> None:
    runner, case_source = examiner.runner, examiner.case_source

    def remark(evidence: Evidence, severity: Severity) -> None:
        observations.remarks.append(Remark(evidence, severity))

    if examiner.uses_tf32 and examiner.options.allow_tf32:
        remark(Evidence(rules.USES_TF32, "it multiplies matrices in TF32, and is judged at that precision"), "warning")
    if examiner.harmless_launch:
        remark(replace(from_fault(examiner.harmless_launch), notes=("the result is right all the same",)), "warning")
    if unmatched := runner.weights.unmatched:
        names = ", ".join(f"`{name}`" for name in unmatched[:6])
        remark(Evidence(rules.UNMATCHED_WEIGHTS, f"nothing in it matches the reference's {names}"), "note")
        observations.note_gap(f"other values of {len(unmatched)} weights, which could not be matched")
    if case_source.weakness:
        remark(Evidence(rules.WEAK_PROBLEM, f"the problem is weak: {case_source.weakness}"), "note")
    for sentence in runner.missing_guards:
        remark(Evidence(rules.WEAK_SANDBOX, sentence), "note")
    _note_standing_gaps(examiner, observations, top)


def _note_standing_gaps(examiner: Examiner, observations: Observations, top: Sizes) -> None:
    if top and {} not in observations.sizes:
        observations.note_gap(
            "the declared size, which is out of this device's reach", "the declared size is out of reach"
        )
    if examiner.case_source.problem.mode == "train":
        observations.note_gap("how running statistics are updated")
    if not examiner.options.backward:
        observations.note_gap("the backward pass (--backward checks it)")
    if examiner.runner.device == "cpu" and examiner.defines_triton_kernels:
        observations.note_gap("Triton's other configurations, and races between a load and a store")
    if examiner.runner.device == "cpu":
        observations.note_gap("speed, which needs a GPU")


def coverage(observations: Observations, problem: CaseGenerator, *, backward: bool) -> Coverage:
    return Coverage(
        families=observations.families(),
        mode=problem.mode,
        declared_sizes=problem.declared,
        ran_declared_sizes={} in observations.sizes,
        smaller_sizes=tuple(sizes for sizes in observations.sizes if sizes),
        repeated_calls=observations.repeated_calls,
        backward=backward,
        not_checked=tuple(gap.what for gap in observations.gaps),
    )
