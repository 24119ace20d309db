"""Find the results of the last run that still hold."""

from collections.abc import Sequence

from msgspec.structs import replace

from kprobe.batch.screening import file_hash, text_hash
from kprobe.model.options import Task
from kprobe.model.result import Result, Run


def still_valid(previous: Run | None, now: Run, tasks: Sequence[Task]) -> dict[str, Result]:
    """By candidate. A result holds while its sources, its reference, the options and the machine are the same."""
    if previous is None or _settings(previous) != _settings(now):
        return {}
    references = {task.candidate: task.reference for task in tasks}
    return {
        result.candidate: result
        for result in previous.results
        if references.get(result.candidate) == result.reference and _is_current(result)
    }


def _settings(run: Run) -> object:
    return replace(run.options, jobs=None, device="auto"), replace(run.environment, device_reason="")


def _is_current(result: Result) -> bool:
    return (
        not result.retryable
        and not result.libraries
        and result.candidate_hash == file_hash(result.candidate)
        and result.reference_hash == file_hash(result.reference or "")
        and all(file_hash(path) == text_hash(text) for path, text in result.sources.items())
    )
