"""kprobe from Python. A `str` is always source or a model's reply, and a `Path` is always a file."""

from kprobe.api.calls import compare, lint, run, run_functions
from kprobe.api.feedback import feedback
from kprobe.api.session import Session
from kprobe.model.comparison import Change
from kprobe.model.errors import KprobeError
from kprobe.model.finding import Finding
from kprobe.model.result import Result

__all__ = [
    "Change",
    "Finding",
    "KprobeError",
    "Result",
    "Session",
    "compare",
    "feedback",
    "lint",
    "run",
    "run_functions",
]
