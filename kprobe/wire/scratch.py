"""What a forked process does before it confines itself."""

import os
import sys
import tempfile

from kprobe import sandbox


def move_into(scratch: str, settings: dict[str, str]) -> None:
    """Its working folder, home and caches all become `scratch`. `settings` join the scrubbed environment."""
    environment = sandbox.scrubbed_environment(scratch) | settings
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(scratch)
    tempfile.tempdir = None
    sys.dont_write_bytecode = True
