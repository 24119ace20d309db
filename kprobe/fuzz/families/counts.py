"""Write lengths or degrees in the form that the reference gives them."""

import torch

from kprobe.fuzz.families.family import Target


def write_counts(target: Target, counts: torch.Tensor) -> None:
    role, tensor = target.role, target.tensor
    largest = torch.finfo(tensor.dtype).max if tensor.is_floating_point() else torch.iinfo(tensor.dtype).max
    limit = int(min(largest, 2**31 if target.limit is None else target.limit))
    counts = ((counts + role.step - 1) // role.step).clamp(max=limit // role.step) * role.step
    if role.order:
        counts = counts.sort(descending=role.order < 0).values
    tensor.copy_(counts.view(tensor.shape))
