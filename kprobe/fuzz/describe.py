"""Say what a case is, for people."""

from typing import Any

import torch

from kprobe.fuzz.families import FAMILIES
from kprobe.fuzz.hooks import maker_of
from kprobe.fuzz.weights import STYLES
from kprobe.model.case import Case

_VALUES_SHOWN = 48
_LINE_CHARACTERS = 600


def describe(case: Case) -> str:
    choices = case.choices
    family = FAMILIES.get(case.family)
    parts = [f"{name}={value}" for name, value in case.sizes.items()]
    parts.append(family.says.format(**choices) if family else f"the inputs of {maker_of(case)}()")
    if "only" in choices:
        parts[-1] += " in one input"
    if "values" in choices:
        parts.append(FAMILIES[f"values/{choices['values']}"].says)
    if choices.get("scale", 1) != 1:
        parts[-1] += f" at scale {choices['scale']:g}"
    if "weights" in choices:
        parts.append(STYLES[str(choices["weights"])])
    return ", ".join(filter(None, parts))


def describe_input(label: str, value: Any) -> str:
    return f"{label}: {_tensor(value) if isinstance(value, torch.Tensor) else repr(value)}"[:_LINE_CHARACTERS]


def _tensor(tensor: torch.Tensor) -> str:
    text = f"{str(tensor.dtype).removeprefix('torch.')} {list(tensor.shape)}"
    if tensor.layout != torch.strided or tensor.is_complex():
        return text
    if not tensor.is_contiguous() or tensor.storage_offset():
        text += f" with strides {list(tensor.stride())} and offset {tensor.storage_offset()}"
    if 0 < tensor.numel() <= _VALUES_SHOWN:
        return f"{text} = {_values(tensor.tolist())}"
    if not tensor.numel() or (tensor.is_floating_point() and tensor.element_size() == 1):
        return text
    if tensor.dtype == torch.bool:
        return f"{text}, of which {int(tensor.count_nonzero()):,} are true"
    return f"{text}, from {_values(tensor.min().item())} to {_values(tensor.max().item())}"


def _values(values: Any) -> str:
    if isinstance(values, list):
        return f"[{', '.join(map(_values, values))}]"
    return f"{values:.5g}" if isinstance(values, float) else str(values)
