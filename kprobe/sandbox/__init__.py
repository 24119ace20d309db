"""Confine a process with the kernel's own means."""

from kprobe.sandbox.confinement import confine, missing
from kprobe.sandbox.environment import scrubbed_environment
from kprobe.sandbox.paths import system_paths
from kprobe.sandbox.policy import Policy
from kprobe.sandbox.runner import run

__all__ = ["Policy", "confine", "missing", "run", "scrubbed_environment", "system_paths"]
