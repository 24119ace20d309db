"""Is it right in the kernels that only other sizes reach? The numbers that its host code branches on lead there."""

from itertools import islice

from msgspec.structs import replace

from kprobe.fuzz.instance import InvalidCaseError
from kprobe.judge.checks import Check
from kprobe.judge.context import CheckContext
from kprobe.judge.evidence import EvidenceError
from kprobe.judge.kernel_coverage import measure_coverage, unreached
from kprobe.judge.runner import Runner
from kprobe.model import runtime_rules as rules
from kprobe.model.case import Sizes
from kprobe.sizing.budgets import STEERED
from kprobe.sizing.thresholds import across_thresholds
from kprobe.source.kernels import native_thresholds, python_thresholds
from kprobe.timing.kernel_names import plain_name
from kprobe.wire.messages import CallRequest

_MOST_TRIES = 16
_CASES_A_SIZE = 3


@Check(35, each_workload=True)
def unreached_kernels(context: CheckContext) -> None:
    if not (context.is_last and context.wants_stretch_cases):
        return
    files = measure_coverage(places := context.judging.places, with_lines=False)
    if not (wanted := set(unreached(files))):
        return
    texts = [places.files()[path] for path in files if path.endswith(".py")]
    thresholds = set[int]().union(
        *map(python_thresholds, texts),
        *(native_thresholds(source.text) for source in places.sources() if source.language != "header"),
    )
    for sizes in islice(across_thresholds(context.sizes.space, context.sizes.fuzz, thresholds, STEERED), _MOST_TRIES):
        if not (wanted and context.is_open) or context.is_late():
            return
        if found := wanted & _kernels_at(context.runner, sizes):
            _try_cases(context, sizes)
            wanted -= found | set(map(plain_name, context.runner.seen.kernels))


def _kernels_at(runner: Runner, sizes: Sizes) -> set[str]:
    """Those that a call would launch. None of them runs."""
    try:
        runner.model.load(runner.cases.materialise(runner.cases.plain(sizes)))
        called = runner.model.call(CallRequest(skip_launches=True, gradients=runner.options.backward))
        kernels = list(called.kernels)
        if runner.options.backward and not called.raised:
            kernels += runner.model.backward(None, CallRequest(skip_launches=True), is_repeated=False).kernels
    except (InvalidCaseError, EvidenceError):
        return set()
    return set(map(plain_name, kernels))


def _try_cases(context: CheckContext, sizes: Sizes) -> None:
    """Only a library's operator has promised such a size."""
    cases = context.cases.generator.plan(_CASES_A_SIZE, context.options.seed, sizes)
    with context.room(sizes):
        for case in cases if context.cases.problem.operator else (replace(each, kind="stretch") for each in cases):
            attempt = context.runner.run(case, STEERED.steps)
            if not context.is_open or (attempt.evidence and attempt.evidence.rule is rules.TOO_SLOW):
                return
            context.log.note(case, attempt)
