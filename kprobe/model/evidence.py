"""One thing that was seen to go wrong, before it is weighed."""

from dataclasses import dataclass, replace

from kprobe.model.extension import Line, Place
from kprobe.model.result import ErrorMap
from kprobe.model.runtime_rules import RuntimeRule


@dataclass(frozen=True)
class Evidence:
    rule: RuntimeRule
    message: str
    place: Place | None = None
    other_place: Place | None = None
    line: Line | None = None
    """Where there is no `place`."""
    kernel: str | None = None
    """The kernel in which it happened, where there is neither."""
    notes: tuple[str, ...] = ()
    error_map: ErrorMap | None = None
    refusal: bool = False
    """On a stretch input this is a clear refusal, and no fault."""
    at_any_size: bool = False
    """No size excuses it, as none does a race in shared memory."""
    is_blank: bool = False
    """The wrong elements all hold one value, and may be what a kernel for whole tiles leaves over."""
    of_structure: bool = False
    """The result has another shape, type or nesting than the reference's."""
    of_host_code: bool = False
    """An exception about names, types or shapes, which no value that a kernel writes has a part in."""
    launched: tuple[str, ...] = ()
    """The kernels of the call, one of which is likely at fault where nothing else has a place."""
    may_pass: bool = False
    """It comes of the machine's present state, so another try may go better."""

    def noting(self, note: str) -> "Evidence":
        return replace(self, notes=(*self.notes, note))

    def is_like(self, other: "Evidence") -> bool:
        """Whether both show one fault, whatever the case."""
        return (self.rule, self.place, self.line, self.refusal) == (other.rule, other.place, other.line, other.refusal)
