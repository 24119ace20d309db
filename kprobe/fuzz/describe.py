"""Say what a case is, for people."""

from kprobe.fuzz.families import FAMILIES
from kprobe.fuzz.hooks import maker_of
from kprobe.fuzz.weights import STYLES
from kprobe.model.case import Case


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
