"""One candidate's way through the checks, workload by workload."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from msgspec.structs import replace

from kprobe.judge.checks import Check, all_checks
from kprobe.judge.context import CheckContext, Judging
from kprobe.judge.evidence import EvidenceError
from kprobe.judge.remote_model import RemoteModel
from kprobe.judge.runner import Runner
from kprobe.judge.standing import add_standing_remarks
from kprobe.model import runtime_rules as rules
from kprobe.model.evidence import Evidence
from kprobe.policy.observations import Sighting

CHECKS = all_checks()


def run_checks(judging: Judging) -> Iterator[CheckContext]:
    """Yields each workload's context before its checks run."""
    resources, job, observations = judging.resources, judging.job, judging.observations
    checks = [each for each in CHECKS if each.in_replay or not job.replay_only]
    observations.unfinished = {each.order: each.required for each in checks if each.required}
    with _phase(judging, "start"):
        sources = resources.case_sources(judging.task.problem)
    # A stored case whose workload is gone is tried on the first.
    stored = [
        case if case.workload in sources else replace(case, workload=next(iter(sources))) for case in job.stored_cases
    ]
    names = [name for name in sources if not job.replay_only or any(case.workload == name for case in stored)]
    with ExitStack() as stack:
        model: RemoteModel | None = None
        for position, name in enumerate(names):
            if position and resources.clock.now() > judging.last_moment:
                observations.shortfalls.append(f"the time ran out before {len(names) - position} of the workloads")
                break
            with _phase(judging, "start"):
                if model:
                    model.turn_to(sources[name])
                else:
                    model = RemoteModel(resources, sources[name], judging.task.candidate, resources.config.device)
                    stack.enter_context(model)
                    judging.places.builds.append(model.builds)
                model.begin_starting()
                observations.begin_workload(name)
                own = [case for case in stored if case.workload == name]
                # Half of the cases go to the first that launches a kernel, so that its plan holds every family.
                share = 1.0 if len(names) == 1 else 0.5 if observations.provenance is None else 0.5 / (len(names) - 1)
                context = CheckContext(judging, Runner(model), own, share, is_last=name == names[-1])
            yield context
            _check_workload(context, checks)
            if not context.is_open:
                break


def _check_workload(context: CheckContext, checks: list[Check]) -> None:
    judging, observations = context.judging, context.observations
    try:
        with _phase(judging, "start"):
            _start(context)
        for check in (each for each in checks if each.is_due(context)):
            with _phase(judging, CHECKS[check].__name__):
                observations.finish(check.order, CHECKS[check](context))
    except EvidenceError as error:
        # Nothing has confirmed it, so it convicts only if it came at the declared size, or before any.
        observations.sightings.append(Sighting(error.evidence, next(reversed(context.runner.model.history), None)))
    add_standing_remarks(context)


@contextmanager
def _phase(judging: Judging, name: str) -> Iterator[None]:
    phases, clock = judging.observations.phases, judging.resources.clock
    phases[name], began = phases.pop(name, 0.0), clock.now()
    held = judging.resources.lock.seconds if judging.resources.lock else {}
    held_before, shares = dict(held), judging.observations.gpu_phases
    try:
        yield
    finally:
        phases[name] += clock.now() - began
        for how in (each for each in held if held[each] > held_before[each]):
            shares.setdefault(how, {})[name] = shares.get(how, {}).get(name, 0.0) + held[how] - held_before[how]


def _start(context: CheckContext) -> None:
    model = context.runner.model
    context.cases.check_reference(context.sizes.fuzz)
    model.start()
    if model.missing_guards and context.options.require_sandbox:
        raise EvidenceError(Evidence(rules.MACHINE_FAULT, model.missing_guards[0]))
    context.cases.get_ready_for(context.sizes.largest)
    if context.cases.is_on_gpu(context.sizes.largest):
        with suppress(Exception):  # the first case will say why
            context.cases.generator.materialiser.construct_ahead(context.sizes.largest)
