"""Confine a process with the kernel's own means."""

from kprobe.sandbox.confinement import confine
from kprobe.sandbox.consent import UnconfinedError
from kprobe.sandbox.environment import scrubbed_environment
from kprobe.sandbox.paths import system_paths
from kprobe.sandbox.policy import Policy
from kprobe.sandbox.runner import run
from kprobe.sandbox.survey import missing, protection, runs_as_stranger

__all__ = [
    "Policy",
    "UnconfinedError",
    "confine",
    "missing",
    "protection",
    "run",
    "runs_as_stranger",
    "scrubbed_environment",
    "system_paths",
]
