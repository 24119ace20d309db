"""A worker under compute-sanitizer. The tool must start its target itself, so this one is no fork of the fork server.

The tool stays outside the confinement, and connects to the worker, which confines itself as any other does.
"""

import os
import socket
import sys
from typing import NoReturn

from kprobe.build.toolchain import Toolchain
from kprobe.wire.channel import Channel
from kprobe.wire.jobs import Sanitize
from kprobe.worker.server import serve

_OPTIONS = (
    *("--target-processes", "application-only", "--launch-timeout", "0", "--report-api-errors", "no"),
    *("--show-backtrace", "device", "--print-limit", "16"),
)
# Without padding, an overrun may land in the next allocation, where memcheck takes it for valid.
_TOOL_OPTIONS = {"racecheck": ("--racecheck-num-workers", "2"), "memcheck": ("--padding", "4096")}
# What the tool's library in the worker reads when CUDA starts.
_TOOL_SETTINGS = ("NV_SANITIZER", "NVIDIA-PROCESS", "NVIDIA_PROCESS", "NVTX_INJECTION", "PYTORCH_NO_CUDA_MEMORY")


def become_sanitizer(descriptors: list[int]) -> NoReturn:
    connection, *_, log = descriptors
    link = socket.socket(fileno=connection)
    request: Sanitize = Channel(link).receive(Sanitize)
    link.detach()
    for descriptor in descriptors:
        os.set_inheritable(descriptor, True)
    # A mangled name holds the plain one behind its length.
    filters = [text for name in request.kernels for text in (f"kne={name}", f"kns={len(name)}{name}")]
    command = [str(Toolchain.find().sanitizer), "--tool", request.tool, *_OPTIONS, "--log-file", f"/dev/fd/{log}"]
    command += [word for text in filters for word in ("--kernel-name", text)]
    command += _TOOL_OPTIONS.get(request.tool, ())
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": request.gpu, "TMPDIR": request.scratch}
    # Under PyTorch's cache, memcheck could not tell where a tensor ends.
    environment |= {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"} if request.tool == "memcheck" else {}
    os.execve(command[0], [*command, sys.executable, "-m", __name__, *map(str, descriptors)], environment)


def _main() -> NoReturn:
    *descriptors, log = map(int, sys.argv[1:])
    os.close(log)
    serve(descriptors, {name: value for name, value in os.environ.items() if name.startswith(_TOOL_SETTINGS)})
    os._exit(0)


if __name__ == "__main__":
    _main()
