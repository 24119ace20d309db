"""Give a model other weights. But for the style `large`, their size keeps its activations in range."""

import re
from collections.abc import Callable

import torch

from kprobe.fuzz.families.family import CaseRandom
from kprobe.fuzz.tensors import is_dense, root_mean_square
from kprobe.wire.dtypes import computable, is_computable
from kprobe.wire.weights import named_state

State = dict[str, torch.Tensor]

STYLES = {"redrawn": "other weights", "jittered": "other weights of the same signs", "large": "large weights"}

_VARIANCE = re.compile(r"(^|_)(var|variance|std|sigma)(_|$)")
_LEARNT = re.compile(r"(^|_)(var|variance|std|mean|weight|bias|gamma|beta|scales?|shift)(_|$)")
_QUANTISED = (torch.int8, torch.uint8)
# Past this many tensors, the gains and shifts of successive layers compound.
_DEEP = 16
_LARGE_GAIN = 16.0


def change_weights(
    model: torch.nn.Module, movable: frozenset[str], style: str, seed: int, reconstruct: Callable[[], torch.nn.Module]
) -> State:
    """Changes them in place, and returns those that changed. `reconstruct` makes the model under another seed."""
    state = {name: tensor for name, tensor in named_state(model).items() if is_dense(tensor) and tensor.numel()}
    strength = 0.5 if len(state) <= _DEEP else 0.1
    changed, tables = {}, {}
    for name, tensor in state.items():
        weight, leaf = tensor.detach(), name.rpartition(".")[2]
        is_real = weight.is_floating_point() and is_computable(weight.dtype)
        if is_real and (tensor.requires_grad or _is_placeholder(leaf, weight)):
            if name in movable:
                keeps_sign = style != "redrawn" or _VARIANCE.search(leaf)
                (_jitter if keeps_sign else _redraw)(weight, strength, CaseRandom(f"{seed} {name}"))
                if style == "large" and tensor.requires_grad:
                    weight.mul_(_LARGE_GAIN ** (2 * strength))
                changed[name] = weight
        elif leaf != "num_batches_tracked":
            tables[name] = weight
    if any(name in movable and _holds_values(table) for name, table in tables.items()):
        changed |= _draw_again(tables, movable, named_state(reconstruct()))
    return changed


def computed_buffers(model: torch.nn.Module, reconstruct: Callable[[], torch.nn.Module]) -> frozenset[str]:
    """Those that are the same under any seed, and that no training would fill: a mask, or a table of sines."""
    tables = {
        name: buffer
        for name, buffer in model.named_buffers()
        if is_dense(buffer) and buffer.numel() and not name.endswith("num_batches_tracked")
        if not (buffer.is_floating_point() and _is_placeholder(name.rpartition(".")[2], buffer))
    }
    others = dict(reconstruct().named_buffers()) if tables else {}
    return frozenset(name for name, table in tables.items() if name in others and _equal(table, others[name]))


def _is_placeholder(name: str, buffer: torch.Tensor) -> bool:
    """The ones and zeros that a buffer holds until training or a checkpoint fills it."""
    is_blank = _is_constant(buffer) and float(computable(buffer.reshape(-1)[:1])) in (0, 1)
    return "running_" in name or bool(_LEARNT.search(name) and is_blank and buffer.numel() > 1)


def _equal(first: torch.Tensor, second: torch.Tensor) -> bool:
    return torch.equal(computable(first), computable(second))


def _holds_values(table: torch.Tensor) -> bool:
    return table.is_floating_point() or table.dtype in _QUANTISED


def _draw_again(tables: State, movable: frozenset[str], others: State) -> State:
    """Constant tables come out the same; random ones come out with their structure. All change, or none."""
    differing = {name: other for name, table in tables.items() if not _equal(other := others[name].to(table), table)}
    if not all(
        name in movable and _holds_values(new) and new.shape == tables[name].shape for name, new in differing.items()
    ):
        return {}
    return {name: tables[name].copy_(new) for name, new in differing.items()}


def _jitter(weight: torch.Tensor, strength: float, rng: CaseRandom) -> None:
    noise = rng.fill_normal(torch.empty_like(weight)).clamp_(-2, 2).mul_(strength)
    weight.copy_(noise.exp_().mul_(weight) if weight.any() else noise.abs_())


def _redraw(weight: torch.Tensor, strength: float, rng: CaseRandom) -> None:
    if _is_constant(weight):
        start = float(weight.reshape(-1)[0])
        rng.fill_normal(weight).mul_(strength * (abs(start) or 1)).add_(start)
        # A negative gain turns a maximum into a minimum, which matters to kernels that reorder the two.
        weight.mul_(1 - 2 * rng.coins(weight.shape, strength / 2, weight.device).to(weight.dtype))
        return
    # Zeros among random weights are there on purpose (a triangle, a padding row), unless they are rare as chance.
    is_structure = (weight == 0) | ~weight.isfinite()
    if int(is_structure.sum()) <= weight.numel() // 100_000:
        spread = root_mean_square(weight)
        rng.fill_normal(weight).mul_(spread)
    else:
        spread = root_mean_square(weight[~is_structure])
        weight.copy_(torch.where(is_structure, weight, rng.fill_normal(torch.empty_like(weight)).mul_(spread)))


def _is_constant(weight: torch.Tensor) -> bool:
    low, high = computable(weight).aminmax()
    return bool(low == high)
