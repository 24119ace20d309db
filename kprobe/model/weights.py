"""How a worker describes a model's state without sending it."""

from msgspec import Struct


class WeightInfo(Struct, frozen=True):
    """One parameter or buffer as its constructor left it. Lists of these keep the order of registration."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    is_parameter: bool
    sample: tuple[float, ...]
    """Up to 64 evenly spaced elements, in row-major order."""
    is_saved: bool = True
    """Whether `state_dict()` holds it."""
