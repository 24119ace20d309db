"""All that a judge must know of a job's files. A confined judge could not look for them."""

from pathlib import Path
from typing import NamedTuple

from kprobe.judge.companions import gather_companions
from kprobe.judge.library import Library, find_library, text_of
from kprobe.source.text import read_text
from kprobe.wire.jobs import JudgeRequest
from kprobe.wire.messages import Implementation


class Submission(NamedTuple):
    implementation: Implementation
    path: Path
    text: str
    python_path: tuple[str, ...] = ()
    tf32: bool = False
    companions: tuple[Path, ...] = ()
    library: Library = Library()
    entry: str | None = None


class ResolvedJob(NamedTuple):
    job: JudgeRequest
    program: Submission
    rival: Submission | None
    reference: Path
    helpers: tuple[Path, ...]
    """The files that the reference imports from beside it."""
    library: Library
    """What the reference imports from its project."""

    @property
    def programs(self) -> list[Submission]:
        return [self.program, *filter(None, [self.rival])]

    @property
    def shared_paths(self) -> frozenset[str]:
        """What the judge or a worker reads, but for the candidates' own files."""
        files = [self.reference, *self.helpers, *(file for each in self.programs for file in each.companions)]
        libraries = [self.library, *(each.library for each in self.programs)]
        return frozenset([*map(str, files), *(path for each in libraries for path in each.readable)])


def resolve_job(job: JudgeRequest, entry: str | None) -> ResolvedJob:
    """The working folder must be the job's."""
    task = job.task
    reference = Path(task.reference).absolute()
    text = text_of(reference)
    program = _program(task.candidate, task.python_path, text, entry)
    rival = _program(task.rival, task.rival_python_path, text, entry) if task.rival else None
    helpers = tuple(file for file in gather_companions(reference, text).sources if file.suffix == ".py")
    return ResolvedJob(job, program, rival, reference, helpers, find_library(program.path, [text], program.python_path))


def _program(path: str, python_path: tuple[str, ...], reference: str, entry: str | None) -> Submission:
    file = Path(path).resolve()
    text, folders = read_text(file), tuple(str(Path(folder).resolve()) for folder in python_path)
    sources, library = gather_companions(file, text, folders, reference)
    return Submission("candidate", file, text, folders, companions=tuple(sources), library=library, entry=entry)
