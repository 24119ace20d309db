"""Choose the sizes at which a problem is judged. Cost decides, never the clock, so a seed gives the same cases."""

from dataclasses import dataclass
from typing import NamedTuple

from kprobe.fuzz.case_generator import CaseGenerator
from kprobe.model.case import Case, Sizes
from kprobe.model.options import DeviceName
from kprobe.policy.sufficiency import LEAST_STRETCH_CASES, LEAST_VALID_CASES


class Budget(NamedTuple):
    elements: int
    flops: int


TINY = Budget(12_000, 250_000)
"""For the long run of repeated calls."""
BULK = Budget(300_000, 8_000_000)
"""For most cases."""
ON_CPU = Budget(4_000_000, 400_000_000)
"""Past this, a judge that has a GPU runs the reference there."""
EMULATOR_REACH = Budget(40_000_000, 400_000_000)
PYTORCH_REACH = Budget(300_000_000, 300_000_000_000)
"""For a single call on the CPU in which nothing is emulated."""
CONFIRMING_REACH = Budget(160_000_000, 150_000_000_000)
"""For the one case on the CPU that a verdict hangs on. The emulator's own share is limited in steps."""

# Judge and worker hold about this much for each element: copies of the inputs, and the answer in two precisions.
_GPU_BYTES_PER_ELEMENT = 22
_GPU_FLOPS = 10**14
_TOP_CASES = 12
_GPU_TOP_ELEMENTS = 400_000_000
_BULK_OVERRUN = 3
_FEWEST_TOP_CASES = 3
_FEWEST_CASES = LEAST_VALID_CASES + LEAST_STRETCH_CASES
WITH_STRETCH_CASES = 21
"""A plan of this length holds all the cases that a pass takes."""


@dataclass(frozen=True)
class SizePlan:
    """Three sizes of one problem, each given as the axes that differ from the declared ones."""

    top: Sizes
    """The largest that the device can run: the declared size if it can."""
    bulk: Sizes
    tiny: Sizes
    reach: Budget
    top_cases: int


def choose_sizes(problem: CaseGenerator, device: DeviceName, gpu_memory: int) -> SizePlan:
    reach = EMULATOR_REACH if device == "cpu" else Budget(gpu_memory // _GPU_BYTES_PER_ELEMENT, _GPU_FLOPS)
    top, bulk, tiny = (problem.fit(elements=each.elements, flops=each.flops) for each in (reach, BULK, TINY))
    cost = problem.cost(top)
    if device == "cuda":
        affordable = max(_FEWEST_TOP_CASES, _GPU_TOP_ELEMENTS // max(1, cost.elements))
    else:
        affordable = 1 if top else max(2, int(1 / max(cost.times_over(*reach), 1e-9)))
    return SizePlan(top, bulk, tiny, reach, min(_TOP_CASES, affordable))


def affordable_cases(problem: CaseGenerator, sizes: Sizes, device: DeviceName, wanted: int, seed: int) -> list[Case]:
    """All that are wanted, unless the problem cannot be brought near the budget for one case.

    A plan opens with valid cases alone, so one that is cut short is picked from a longer one, with a third of stretch.
    """
    overrun = problem.cost(sizes).times_over(*(BULK if device == "cpu" else ON_CPU)) / _BULK_OVERRUN
    count = wanted if overrun <= 1 else min(wanted, max(_FEWEST_CASES, int(wanted / overrun)))
    cases = problem.plan(min(wanted, max(count, WITH_STRETCH_CASES)), seed, sizes)
    if len(cases) == count:
        return cases
    stretch = [case for case in cases if case.kind == "stretch"]
    stretch.sort(key=lambda case: not case.family.startswith("layout/"))  # far more kernels fail those than any other
    del stretch[min(count // 3, count - LEAST_VALID_CASES) :]
    return [case for case in cases if case.kind == "valid"][: count - len(stretch)] + stretch
