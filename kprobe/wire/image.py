"""A tensor that holds nothing new."""

from msgspec import Struct


class Image(Struct, frozen=True):
    """A tensor that is `scale * other + shift`."""

    scale: float
    shift: float
    of: str
    few_values: bool = False
    """Any two values lie on a line, so such a fit can bear out a suspicion but not raise one."""

    @property
    def is_copy(self) -> bool:
        return (self.scale, self.shift) == (1, 0)
