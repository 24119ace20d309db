"""Survey a reference at a size that is cheap to run."""

from contextlib import nullcontext

from kprobe.fuzz.cost import Estimator
from kprobe.fuzz.draws import draw_inputs
from kprobe.fuzz.models import state_of
from kprobe.fuzz.phantom import phantom
from kprobe.fuzz.realise import Realiser
from kprobe.fuzz.reference import REAL_UP_TO, Reference
from kprobe.fuzz.roles import Survey
from kprobe.fuzz.survey.inputs import survey_inputs
from kprobe.fuzz.survey.trace import Trace
from kprobe.fuzz.survey.trials import Trials
from kprobe.fuzz.tensors import tensors_in
from kprobe.model.case import Sizes

# The size to aim for. A problem that cannot come near it is surveyed without running its model.
ELEMENTS = 1 << 21
FLOPS = 1 << 28


def conduct_survey(reference: Reference, estimator: Estimator, realiser: Realiser, sizes: Sizes) -> Survey:
    is_huge = sum(tensor.numel() for tensor in tensors_in(estimator.inputs(sizes))) > 8 * ELEMENTS
    namespace = reference.outline(sizes) if is_huge else reference.namespace(sizes)
    trace = Trace()
    with phantom(REAL_UP_TO) if is_huge else nullcontext():
        trace.mark_inputs(draw_inputs(reference, namespace, 0, trace.observe))
        others = [draw_inputs(reference, namespace, seed) for seed in (1, 2)]
    survey = survey_inputs(trace, others)
    weights = state_of(estimator.model(sizes))
    survey.has_weights = any(tensor.is_floating_point() for tensor in weights.values())
    trials = Trials(realiser, survey, sizes, frozenset(weights))
    if not is_huge:
        trials.orient_masks()
    if estimator.cost(sizes).times_over(ELEMENTS, FLOPS) <= 4:
        trials.find_domains()
    return survey
