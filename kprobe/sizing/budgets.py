"""What a problem may cost, for each purpose."""

from typing import NamedTuple


class Budget(NamedTuple):
    elements: int
    flops: int
    steps: int = 0
    """The emulator's effort in one call. A core takes some 200 million steps a second."""


class Cost(NamedTuple):
    elements: int
    """Of the inputs, the weights, the largest intermediate and the outputs."""
    flops: int
    bytes_moved: int
    """Inputs and weights read once, and outputs written once."""

    def times_over(self, budget: Budget) -> float:
        return max(self.elements / max(1, budget.elements), self.flops / max(1, budget.flops))

    def doubled(self, least: Budget) -> Budget:
        return Budget(max(2 * self.elements, least.elements), max(2 * self.flops, least.flops))


REPEAT = Budget(12_000, 250_000, 2_000_000)
"""The long run of repeated calls."""
FUZZ = Budget(300_000, 8_000_000, 20_000_000)
"""Most cases."""
STRETCH = Budget(1 << 16, 1 << 20)
"""A stretch case may always grow to this."""
SURVEY = Budget(1 << 21, 1 << 28)
"""The experiments that tell which values are valid."""
HUB = Budget(1 << 24, 1 << 28)
"""A sparse input with one very long row may always grow to this."""
LONG_AXES = Budget(4_000_000, 100_000_000, 500_000_000)
"""A case with all axes as declared but one. Its steps also limit each rerun of a failing case."""
STEERED = Budget(4_000_000, 400_000_000, 500_000_000)
"""A case at a size that leads to a kernel which no other case has reached."""
ON_CPU = Budget(4_000_000, 400_000_000)
"""Past this, a judge that has a GPU runs the reference there."""
SANITIZER = Budget(4_000_000, 1_000_000_000)
"""Small enough for racecheck, which is hundreds of times slower, and long enough for a pipeline to come round."""
EMULATOR = Budget(40_000_000, 400_000_000, 250_000_000)
"""The largest size on the emulator."""
DECLARED_STEPS = 1_000_000_000
"""In place of its steps, if that size is the declared one."""
CONFIRMING = Budget(160_000_000, 150_000_000_000, 8_000_000_000)
"""The one case on the emulator that a verdict hangs on."""
PYTORCH = Budget(300_000_000, 300_000_000_000)
"""A single call on the CPU in which nothing is emulated."""
UNANSWERED = Budget(600_000_000, 1_500_000_000_000)
"""A case for a fault that shows without the reference's answer, and without most of the candidate's blocks."""
PAST_FLOAT = Budget(70_000_000, 1_000_000_000)
"""A case with one axis of more than 2²⁴ elements, of which only the shapes are compared."""
LARGE = Budget(1 << 31, 10**12, 10_000_000)
"""The one case that is to pass these elements. The emulator runs only a few of its blocks."""


def on_gpu(memory: int) -> Budget:
    """Judge and worker hold about 22 bytes for each element: copies of the inputs, and the answer in two precisions."""
    return Budget(memory // 22, 10**14)
