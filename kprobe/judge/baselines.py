"""Workers that run the reference as a timed side. It is trusted, so one worker serves candidate after candidate."""

from typing import Literal

from kprobe.judge.case_source import CaseSource
from kprobe.judge.library import Library
from kprobe.judge.resolved_job import Submission
from kprobe.judge.resources import JudgeResources
from kprobe.judge.runner import WorkerRunner


class Baselines:
    def __init__(self, resources: JudgeResources) -> None:
        self._resources = resources
        self.library = Library()
        """What the present reference imports from its project."""
        self._runners: dict[str, WorkerRunner] = {}

    def runner(self, case_source: CaseSource, side: Literal["eager", "compiled"], *, tf32: bool) -> WorkerRunner:
        program = Submission(side, case_source.path, case_source.problem.source, tf32=tf32, library=self.library)
        if side not in self._runners:
            self._runners[side] = WorkerRunner(self._resources, case_source, program, "cuda")
        self._runners[side].become(case_source, program)
        return self._runners[side]
