"""The rounding in tensors that the constructor computes. A kernel may work out such a table's entries as it goes."""

from collections.abc import Callable
from functools import lru_cache

import torch

from kprobe.fuzz.instance import Instance
from kprobe.fuzz.tensors import is_dense
from kprobe.judge.oracle.dice import Dice
from kprobe.judge.oracle.noise import NoiseMode
from kprobe.judge.oracle.rerun import Convert, copy_with_strides
from kprobe.judge.oracle.ties import Ties

Tables = dict[str, torch.Tensor]

_CONSTRUCTIONS = 3
# Of the table's largest value. A larger change is no rounding: the noise has tipped a choice.
_MOST_ERROR = 2.0**-3


def with_noisy_tables(instance: Instance, dice: Dice) -> Convert:
    """For `rerun`: it copies a tensor, and adds noise if that is one of the model's tables."""
    tables = {name: table for name, table in _tables(instance.model).items() if name not in instance.changed_weights}
    if not tables or instance.construct is None:
        return copy_with_strides
    errors = {_place(tables[name]): error for name, error in _errors(instance.construct).items() if name in tables}

    def convert(tensor: torch.Tensor) -> torch.Tensor:
        error = errors.get(_place(tensor)) if is_dense(tensor) else None
        if error is None or error.shape != tensor.shape:
            return copy_with_strides(tensor)
        return (tensor + error.to(tensor.device) * dice.by_value(tensor)).to(tensor.dtype)

    return convert


@lru_cache(4)
def _errors(construct: Callable[[], torch.nn.Module]) -> Tables:
    try:
        clean = _tables(construct())
        errors = {name: torch.zeros_like(table) for name, table in clean.items()}
        for dice in (Dice(seed, 1) for seed in range(_CONSTRUCTIONS)):
            with NoiseMode(dice, Ties(dice), tf32=False):
                model = construct()
            for name, noisy in _tables(model).items():
                errors[name] = errors[name].maximum((noisy - clean[name]).abs().nan_to_num(0.0, 0.0))
    except Exception:  # the noise broke an assertion, or changed a shape
        return {}
    peaks = {name: table.abs().nan_to_num(0.0, 0.0).max() for name, table in clean.items()}
    return {name: error for name, error in errors.items() if 0 < error.max() <= _MOST_ERROR * peaks[name]}


def _tables(model: torch.nn.Module) -> Tables:
    """Buffers and plain attributes, but for those that hold only whole numbers, as masks do."""
    return {
        f"{prefix}.{name}".removeprefix("."): value.detach()
        for prefix, module in model.named_modules()
        for name, value in (*vars(module).items(), *module.named_buffers(recurse=False))
        if is_dense(value) and value.is_floating_point() and value.element_size() > 1
        if value.nan_to_num(0.0, 0.0, 0.0).frac().any()
    }


def _place(tensor: torch.Tensor) -> tuple[int, tuple[int, ...]]:
    return tensor.data_ptr(), tuple(tensor.shape)
