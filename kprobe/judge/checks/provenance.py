"""Does it have kernels that run and matter, and does it do as much itself as the policy asks?"""

import re
from functools import partial

from kprobe.emulator.text import CppText
from kprobe.fuzz.instance import InvalidCaseError
from kprobe.judge.attempts import Attempt
from kprobe.judge.checks import Check
from kprobe.judge.checks.answer_tracer import AnswerTracer
from kprobe.judge.context import CheckContext
from kprobe.judge.evidence import EvidenceError, from_build_failure
from kprobe.judge.remote_model import RemoteModel
from kprobe.judge.runner import Runner
from kprobe.model import runtime_rules as rules
from kprobe.model.case import Case, Sizes
from kprobe.model.evidence import Evidence
from kprobe.model.extension import Built
from kprobe.model.options import Mode
from kprobe.model.result import Provenance
from kprobe.policy.confirmation import OnlyAtOtherSizes, Unproven, confirm
from kprobe.policy.observations import Sighting
from kprobe.sizing.budgets import PYTORCH
from kprobe.timing.kernel_names import plain_name
from kprobe.wire.messages import CallRequest

_CASES = 16
_AS_WRITTEN = CallRequest(as_written=True)  # to compile under the profiler takes long, and floods its trace
_NO_LAUNCH = "no kernel of its own runs on the problem's own input"
_TOO_BUSY = "no launch was seen, but it runs too many operators for the profiler to look for one"
_UNTRACED = "its answer could not be traced to its kernels"
_LAUNCH = re.compile(r"<<\s*<|[lL]aunch|KernelNode")
_MODE_NAMES: dict[Mode, str] = {"train": "training", "eval": "eval"}


def establish_provenance(context: CheckContext, first: Attempt) -> str | None:
    """`first` is the plain case at the largest size, whose inputs the worker still holds. Returns any shortfall."""
    runner, observations, called = context.runner, context.observations, first.called
    if called is None or called.raised or called.device_lost or context.job.replay_only:
        return _UNTRACED
    # A right answer shows where it is from, and so does a wrong one that came without any launch.
    if first.evidence and (called.launches or first.evidence.rule.verdict != "wrong"):
        return _UNTRACED
    context.kernels = set(map(plain_name, called.kernels))
    # It may leave some workloads to PyTorch.
    context.is_primary &= bool(called.launches) or context.is_last or context.job.lacks_kernels
    if not context.is_primary:
        return None
    cases, observations.provenance = _cases_at(context, context.sizes.largest), Provenance()
    libraries = () if called.launches else _look_for_other_launches(context, cases[0])
    if libraries is None:
        return _UNTRACED
    reference = context.cases.operators(cases[0].sizes)
    tracer = AnswerTracer(runner, reference, can_skip=called.launches > 0)
    evidence = tracer.run_unwatched(cases[0]) if tracer.can_skip else None
    evidence = tracer.run(cases) or evidence
    if runner.seen.has_unseen_launches:
        observations.note_gap("whether its answer needs its kernels, whose launches kprobe cannot leave out")
    linked = tuple(dict.fromkeys(name for built in runner.model.built() for name in built.vendor_libraries))
    replaced = tuple(name for name in reference.names if name not in tracer.operators)
    observations.provenance = Provenance(tuple(runner.seen.kernels), linked or libraries, replaced, tracer.operators)
    context.kernels = context.kernels or set(map(plain_name, runner.seen.kernels))
    if evidence:
        observations.report(evidence)
    else:
        _apply_policy(context, observations.provenance)
    return None if tracer.is_traced or not called.launches else _UNTRACED


@Check(10)
def token_kernels(context: CheckContext) -> None:
    """Huge tensors cannot be followed. Where the same kernels run at a smaller size, that shows what they add."""
    runner, found = context.runner, context.observations.provenance
    if not (found and found.kernels and context.cases.is_large(context.sizes.largest)):
        return
    cases = _cases_at(context, context.sizes.fuzz)
    attempt = runner.run(cases[0])
    if attempt.called and attempt.passed and set(attempt.called.kernels) == set(found.kernels):
        evidence = AnswerTracer(runner, context.cases.operators(cases[0].sizes), can_skip=True).run(cases)
        if evidence and evidence.rule is rules.TOKEN_KERNEL:
            context.observations.report(evidence)


def _cases_at(context: CheckContext, sizes: Sizes) -> list[Case]:
    return [case for case in context.cases.generator.plan(_CASES, context.options.seed, sizes) if case.sizes == sizes]


def _look_for_other_launches(context: CheckContext, plain: Case) -> tuple[str, ...] | None:
    """Prebuilt libraries, CuPy and cuBLAS launch without passing through kprobe. Only the profiler sees them.

    Returns the libraries' kernels; or None, once it has noted why nothing was launched.
    """
    runner, failure = context.runner, context.runner.model.build_failure()
    limit = from_build_failure(failure) if failure and failure.blame != "candidate" else None
    if "time" not in runner.capabilities:
        if runner.model.libraries:
            limit = Evidence(rules.UNSUPPORTED, "its kernels are in a prebuilt library, which the emulator cannot run")
    elif not limit:
        runner.model.profiles_slow_calls &= not context.job.lacks_kernels
        trace, _ = runner.model.profile("candidate", _AS_WRITTEN)
        if runner.model.is_too_busy_to_profile and not trace:
            is_sure = context.job.lacks_kernels and _is_all_pytorch_when_small(context)
            limit = None if is_sure else Evidence(rules.UNPROVEN, _TOO_BUSY)
        elif trace is None:
            limit = Evidence(rules.MACHINE_FAULT, "no launch was seen, but the profiler records nothing here")
        elif trace.own_kernels or trace.library_kernels:
            runner.seen.kernels.update(dict.fromkeys(trace.own_kernels))
            runner.seen.has_unseen_launches = True
            return trace.library_kernels
    notes = (f"a build failed: {failure.diagnostics[0].message}",) if failure else ()
    context.observations.sightings.append(Sighting(limit) if limit else _no_launch(context, plain, notes))
    return None


def _is_all_pytorch_when_small(context: CheckContext) -> bool:
    called = context.runner.run(context.cases.plain(context.sizes.fuzz)).called
    if called is None or called.raised or called.launches:
        return False
    trace, _ = context.runner.model.profile("candidate", _AS_WRITTEN)
    return trace is not None and not (trace.own_kernels or trace.library_kernels)


def _no_launch(context: CheckContext, plain: Case, notes: tuple[str, ...]) -> Sighting:
    evidence, model, mode = (
        Evidence(rules.NO_KERNEL, _NO_LAUNCH, notes=notes),
        context.runner.model,
        context.cases.generator.mode,
    )
    if not _may_launch(context.runner):
        return Sighting(evidence)
    other: Mode = "eval" if mode == "train" else "train"
    if _launches(model, other, plain) is None:
        message = f"its kernels run only in {_MODE_NAMES[other]} mode, and it is judged in {_MODE_NAMES[mode]} mode"
        # Modules start in training mode, so eval mode is kprobe's choice unless the user made it.
        rule = rules.UNPROVEN if mode == "eval" and context.options.mode is None else rules.NO_KERNEL
        return Sighting(Evidence(rule, message, notes=(*notes, f"--mode {other} judges those kernels")))
    outcome = confirm(plain, evidence, context.deciding_sizes(PYTORCH), partial(_launches, model, None))
    if isinstance(outcome, OnlyAtOtherSizes):
        outcome = Unproven("its kernels run at the declared size, which is out of this device's reach")
    return Sighting(evidence, plain, outcome)


def _launches(model: RemoteModel, mode: Mode | None, case: Case) -> Evidence | None:
    """The policy's `Rerun`. A call that launches nothing is all PyTorch's, so it needs no emulation."""
    model.mode = mode
    model.discard_model()
    try:
        model.load(model.cases.materialise(case))
        called = model.call(CallRequest(most_steps=1))
    except (EvidenceError, InvalidCaseError) as error:
        return Evidence(rules.UNPROVEN, str(error))
    finally:
        model.mode = None
        model.discard_model()
    if called.raised and not called.launches:
        return Evidence(rules.UNPROVEN, f"the call raises {called.raised.kind}")
    return None if called.launches else Evidence(rules.NO_KERNEL, _NO_LAUNCH)


def _may_launch(runner: Runner) -> bool:
    """Whether any input could lead to a launch."""
    built = (request for request, outcome in runner.model.builds if isinstance(outcome, Built))
    codes = [CppText(source.text).code for request in built for source in request.sources]
    return runner.seen.defines_kernels or (
        any("__global__" in code for code in codes) and any(map(_LAUNCH.search, codes))
    )


def _apply_policy(context: CheckContext, provenance: Provenance) -> None:
    policy, observations = context.options.policy, context.observations
    if provenance.libraries and not provenance.kernels:
        message = "it has no kernel of its own, and leaves the work to " + ", ".join(provenance.libraries[:3])
        if policy == "any":
            observations.remark(Evidence(rules.LIBRARY_ONLY, message), "warning")
        else:
            observations.report(Evidence(rules.POLICY, message))
    elif policy == "all" and (others := provenance.left + provenance.libraries):
        observations.report(Evidence(rules.POLICY, "it leaves work to " + ", ".join(f"`{name}`" for name in others)))
