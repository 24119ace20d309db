"""Give a model other weights, of about the size that keeps its activations in range."""

import re
from collections.abc import Callable

import torch

from kprobe.fuzz.families.family import Dice
from kprobe.fuzz.models import state_of
from kprobe.fuzz.tensors import root_mean_square

STYLES = {"redrawn": "other weights", "jittered": "other weights of the same signs"}

_VARIANCE = re.compile(r"(^|_)(var|variance|std|sigma)(_|$)")
_MEAN = re.compile(r"(^|_)(mean|mu)(_|$)")
# Past this many tensors, the gains and shifts of successive layers compound.
_DEEP = 16


def change_weights(
    model: torch.nn.Module,
    movable: frozenset[str],
    style: str,
    seed: int,
    reconstructed: Callable[[], dict[str, torch.Tensor]],
) -> dict[str, torch.Tensor]:
    """Changes them in place, and returns those that changed. `reconstructed` gives the state under another seed."""
    state = state_of(model)
    strength = 0.5 if len(state) <= _DEEP else 0.1
    changed = {}
    for name, tensor in state.items():
        if name not in movable or not tensor.is_floating_point() or not tensor.numel():
            continue
        weight, dice, leaf = tensor.detach(), Dice(f"{seed} {name}"), name.rpartition(".")[2]
        if _VARIANCE.search(leaf) or (tensor.requires_grad and style == "jittered"):
            _jitter(weight, strength, dice)
        elif tensor.requires_grad or (_MEAN.search(leaf) and _is_constant(weight)):
            _redraw(weight, strength, dice)
        # Any other buffer is a table, unless the constructor draws it: then another draw has its structure.
        elif torch.equal(other := reconstructed()[name].to(weight), weight):
            continue
        else:
            weight.copy_(other)
        changed[name] = weight
    return changed


def _jitter(weight: torch.Tensor, strength: float, dice: Dice) -> None:
    noise = dice.fill_normal(torch.empty_like(weight)).clamp_(-2, 2).mul_(strength)
    weight.copy_(weight * noise.exp_() if weight.any() else noise.abs_())


def _redraw(weight: torch.Tensor, strength: float, dice: Dice) -> None:
    if _is_constant(weight):
        start = float(weight.reshape(-1)[0])
        dice.fill_normal(weight).mul_(strength * (abs(start) or 1)).add_(start)
        # A negative gain turns a maximum into a minimum, which matters to kernels that reorder the two.
        if weight.numel() > 1:
            weight.mul_(1 - 2 * dice.coins(weight.shape, strength / 2, weight.device).to(weight.dtype))
        return
    # Zeros among random weights are there on purpose: a triangle, a padding row. A lone one is chance.
    is_structure = (weight == 0) | ~weight.isfinite()
    if int(is_structure.sum()) <= weight.numel() // 100_000:
        spread = root_mean_square(weight)
        dice.fill_normal(weight).mul_(spread)
    else:
        spread = root_mean_square(weight[~is_structure])
        weight.copy_(torch.where(is_structure, weight, dice.fill_normal(torch.empty_like(weight)).mul_(spread)))


def _is_constant(weight: torch.Tensor) -> bool:
    low, high = weight.aminmax()
    return bool(low == high)
