"""Tell the mere range of a draw from a maximum that the model is promised."""

from kprobe.fuzz.draws import Step, draw_inputs
from kprobe.fuzz.reference import Reference
from kprobe.fuzz.survey.trace import Node
from kprobe.model.case import Sizes
from kprobe.wire.nested import tensors_in


def has_promised_maximum(reference: Reference, sizes: Sizes, degrees: Node) -> bool:
    """Whether an integer that bounds the degrees also reaches the model, as a `max_length` may."""
    highest = int(degrees.value.max())
    bounds = [name for name, declared in reference.integers.items() if sizes.get(name, declared) >= highest > 3]
    return any(_bounds_and_is_told(reference, sizes, degrees, name, highest - 1) for name in bounds)


def _bounds_and_is_told(reference: Reference, sizes: Sizes, degrees: Node, name: str, lower: int) -> bool:
    lowered, drawn = sizes | {name: lower}, []

    def note(step: Step) -> None:
        if step.site == degrees.site:
            drawn.append(tensors_in(step.result)[0].clone())

    try:
        inputs = draw_inputs(reference, reference.namespace(lowered), 0, note)
    except Exception:
        return False
    if not drawn or drawn[0].shape != degrees.value.shape or drawn[0].max() > lower:
        return False
    is_an_argument = any(type(value) is int and value == lower for value in inputs)
    is_a_dimension = any(lower in tensor.shape for tensor in tensors_in(inputs))
    return is_an_argument or is_a_dimension or reference.reaches_model(lowered, since=sizes)
