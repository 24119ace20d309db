"""The gradients that are fed into a model's outputs, to check its backward pass."""

import torch

from kprobe.fuzz.families.family import CaseRandom
from kprobe.fuzz.families.layouts import expanded, offset, permuted, strided
from kprobe.model.case import Case


def upstream(outputs: list[torch.Tensor], case: Case) -> list[torch.Tensor]:
    """One for each output. The values depend on the shapes alone, so runs at other precisions get the same ones."""
    rng = CaseRandom(f"{case.seed} upstream")
    gradients = []
    for output in outputs:
        # bfloat16's digits survive every other floating-point type.
        gradient = rng.fill_normal(torch.empty(output.shape)).bfloat16().to(output.device, output.dtype)
        if case.kind == "stretch" and gradient.dim() and gradient.numel():
            gradient = rng.choice((strided, expanded, permuted, offset))(gradient, rng)
        gradients.append(gradient)
    return gradients
