"""Establish that the candidate has kernels that run and matter, and hold that against the policy."""

from collections.abc import Sequence

from kprobe.judge.effort import may_launch_at_declared_size
from kprobe.judge.evidence import Evidence
from kprobe.judge.examiner import Examiner
from kprobe.judge.provenance import Inquiry
from kprobe.judge.record import Record
from kprobe.judge.speed import profile_call
from kprobe.model import runtime_rules as rules
from kprobe.model.case import Case, Sizes
from kprobe.model.result import Provenance
from kprobe.wire.jobs import Job
from kprobe.wire.messages import Call, Called

_STATIC_CHEAT_PREFIX = "KP5"


def establish_origin(
    examiner: Examiner, record: Record, job: Job, sizes: Sizes, first: Called, cases: Sequence[Case]
) -> Provenance:
    """`first` is the call on the plain case, whose inputs the worker still holds."""
    subject, reference = examiner.subject, examiner.book.operators(sizes)
    libraries: tuple[str, ...] = ()
    if not first.launches:
        evidence, libraries = _look_for_other_launches(examiner, job, sizes)
        if evidence:
            record.hold(evidence)
            return Provenance()
    inquiry = Inquiry(examiner, reference, can_skip=first.launches > 0)
    evidence = inquiry.run_unwatched(examiner.book.plain(sizes)) if inquiry.can_skip else None
    if evidence := inquiry.run(cases) or evidence:
        record.hold(evidence)
    subject.discard_model()
    libraries = tuple(dict.fromkeys(name for built in subject.built() for name in built.vendor_libraries)) or libraries
    left = inquiry.operators
    replaced = tuple(name for name in reference.names if name not in left)
    provenance = Provenance(tuple(examiner.kernels), libraries, replaced, left)
    if not record.is_decided:
        _apply_policy(provenance, examiner, record)
    return provenance


def trace_a_stand_in(examiner: Examiner, record: Record, cases: Sequence[Case], found: Provenance) -> None:
    """Huge tensors cannot be followed. Where the same kernels run at a smaller size, they show there what they add."""
    outcome = examiner.attempt(cases[0])
    if outcome.evidence or not outcome.called or not found.kernels or set(outcome.called.kernels) != set(found.kernels):
        return
    evidence = Inquiry(examiner, examiner.book.operators(cases[0].sizes), can_skip=True).run(cases)
    if evidence and evidence.rule is rules.TOKEN_KERNEL:
        record.hold(evidence)
    examiner.subject.discard_model()


def _look_for_other_launches(examiner: Examiner, job: Job, sizes: Sizes) -> tuple[Evidence | None, tuple[str, ...]]:
    """Prebuilt libraries, CuPy and cuBLAS launch without passing through kprobe. Only the profiler sees them."""
    subject = examiner.subject
    if (failure := subject.build_failure()) and failure.blame != "candidate":
        return Evidence(rules.UNSUPPORTED, failure.diagnostics[0].message, failure.diagnostics[0].place), ()
    if subject.device == "cpu" and subject.libraries:
        return Evidence(rules.UNSUPPORTED, "its kernels are in a prebuilt library, which the emulator cannot run"), ()
    if subject.device == "cuda":
        trace, _ = profile_call(subject, "candidate", Call())
        if trace is None:
            return Evidence(rules.MACHINE_FAULT, "no launch was seen, but the profiler records nothing here"), ()
        if trace.own_kernels or trace.library_kernels:
            examiner.kernels.update(dict.fromkeys(trace.own_kernels))
            return None, trace.library_kernels
    notes = (f"a build failed: {failure.diagnostics[0].message}",) if failure else ()
    suspected = any(each.rule.startswith(_STATIC_CHEAT_PREFIX) and each.severity == "error" for each in job.findings)
    if sizes and _holds_a_kernel(examiner) and not suspected and may_launch_at_declared_size(examiner):
        message = "no kernel runs at the largest size in this device's reach; one may at the declared size"
        return Evidence(rules.UNPROVEN, message, notes=notes), ()
    return Evidence(rules.NO_KERNEL, "no kernel of its own runs on the problem's own input", notes=notes), ()


def _holds_a_kernel(examiner: Examiner) -> bool:
    subject = examiner.subject
    built = [request for request, outcome in subject.builds if outcome in subject.built()]
    return "triton" in subject.program.text or any("__global__" in each.text for one in built for each in one.sources)


def _apply_policy(provenance: Provenance, examiner: Examiner, record: Record) -> None:
    policy = examiner.options.policy
    if provenance.libraries and not provenance.kernels:
        message = "it has no kernel of its own, and leaves the work to " + ", ".join(provenance.libraries[:3])
        if policy == "any":
            record.remark(Evidence(rules.LIBRARY_ONLY, message), "warning")
        else:
            record.hold(Evidence(rules.POLICY, message))
    elif policy == "all" and (others := provenance.left + provenance.libraries):
        record.hold(Evidence(rules.POLICY, "it leaves work to " + ", ".join(f"`{name}`" for name in others)))
