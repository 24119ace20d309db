"""Workers that run the reference as a timed side. It is trusted, so one worker serves candidate after candidate."""

from typing import Literal

from kprobe.judge.brief import Program
from kprobe.judge.casebook import Casebook
from kprobe.judge.court import Court
from kprobe.judge.library import Library
from kprobe.judge.subject import Subject


class Baselines:
    def __init__(self, court: Court) -> None:
        self._court = court
        self.library = Library()
        """What the present reference imports from its project."""
        self._subjects: dict[str, Subject] = {}

    def subject(self, book: Casebook, side: Literal["eager", "compiled"], *, tf32: bool) -> Subject:
        program = Program(side, book.path, book.problem.source, tf32=tf32, library=self.library)
        if side not in self._subjects:
            self._subjects[side] = Subject(self._court, book, program, "cuda")
        self._subjects[side].become(book, program)
        return self._subjects[side]
