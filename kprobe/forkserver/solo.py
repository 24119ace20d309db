"""The process that NVIDIA's profilers wrap. It confines itself first: importing torch may start threads."""

import os
import socket
import sys
import tempfile
from pathlib import Path

from kprobe import sandbox
from kprobe.timing.stage import SOCKET, Cue
from kprobe.wire.channel import Channel


def main(scratch: str) -> None:
    os.chdir(scratch)
    os.environ.update(sandbox.scrubbed_environment(scratch))  # what the profiler has added stays
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(SOCKET)
    channel = Channel(connection)
    cue: Cue = channel.receive(Cue)
    if cue.policy:
        _leave_threads_behind()
        try:
            sandbox.confine(cue.policy, own_group=False)
        except sandbox.UnconfinedError as error:
            channel.send(str(error))
            sys.exit(1)
    channel.send("")
    tempfile.tempdir = None
    from kprobe.forkserver.solo_call import call

    call(cue, channel)


def _leave_threads_behind() -> None:
    """A profiler may have started some, and they would stay free. A child has none, and profilers follow it."""
    if len(list(Path("/proc/self/task").iterdir())) > 1 and (child := os.fork()):
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    main(sys.argv[1])
