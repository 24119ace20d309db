"""What was found."""

from dataclasses import dataclass, field
from typing import Literal

from kprobe.source.extract.excerpt import Excerpt


@dataclass(frozen=True)
class Obstacle:
    """Why a candidate cannot be run, at a line and column of the user's file."""

    kind: Literal["no_candidate", "ambiguous", "two_references"]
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
    candidate_notes: tuple[str, ...] = ()
    reference_notes: tuple[str, ...] = ()
    obstacle: Obstacle | None = None
    dispute: Obstacle | None = None
    """Why there is no reference, although the text holds some. It matters only where the user names none."""

    @property
    def notes(self) -> tuple[str, ...]:
        """What was chosen and what was changed, a sentence each."""
        return self.candidate_notes + self.reference_notes

    @property
    def candidate(self) -> str:
        return self.code.text

    def position(self, line: int, column: int) -> tuple[int, int]:
        """The user's file's line and column for the candidate's. All start at 1."""
        return self.code.position(line, column)
