"""What was found."""

from dataclasses import dataclass, field
from typing import Literal

from kprobe.source.extract.excerpt import Excerpt


@dataclass(frozen=True)
class Obstacle:
    """Why a candidate cannot be run, at a line and column of the user's file."""

    kind: Literal["no_candidate", "ambiguous"]
    """With `ambiguous`, the text is one of several readings: its CUDA is certain, the nesting of its Python is not."""
    line: int
    column: int
    message: str


@dataclass(frozen=True)
class Extracted:
    name: str
    """Fit to be a file's name, and unique among those of one file."""
    code: Excerpt = field(repr=False)
    reference: str | None = None
    notes: tuple[str, ...] = ()
    """What was chosen and what was changed, a sentence each."""
    obstacle: Obstacle | None = None

    @property
    def candidate(self) -> str:
        return self.code.text

    def position(self, line: int, column: int) -> tuple[int, int]:
        """The user's file's line and column for the candidate's. All start at 1."""
        return self.code.position(line, column)
