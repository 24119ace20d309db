"""Join a running cluster, or say why not."""

import logging
import re
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import ray

from kprobe.model.errors import KprobeError

_CONNECT_SECONDS = 5
_ADDRESS = re.compile(r"(?:([\w.-]+)|\[([0-9a-fA-F:]+)\]):(\d{1,5})")
_JOIN = "run kprobe on a node of the cluster, or join it with `ray start --address HOST:PORT --num-cpus 0 --num-gpus 0`"


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Meanwhile `sys.stdout` is standard error, since Ray prints its news there."""
    if address != "auto":
        _check_reachable(address)
    handler = signal.getsignal(signal.SIGTERM)
    with redirect_stdout(sys.stderr):
        try:
            try:
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
            except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
                cause = " ".join(str(error).split()).rstrip(".")
                cause = f": {cause}" if "token" in cause else f" ({cause}): {_JOIN}"  # Ray says how to mend a token
                raise KprobeError(f"cannot join the Ray cluster at {address}{cause}.") from error
            signal.signal(signal.SIGTERM, handler)  # Ray has put its own in place
            yield
        finally:
            ray.shutdown()


def _check_reachable(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    if address.startswith("ray://"):
        raise KprobeError(f"--ray does not take Ray Client's addresses: {_JOIN}.")
    if not (match := _ADDRESS.fullmatch(address)) or not 0 < int(match[3]) < 1 << 16:
        raise KprobeError(f"--ray takes `auto` or the head's HOST:PORT, and {address!r} is neither.")
    try:
        socket.create_connection((match[1] or match[2], int(match[3])), _CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", None) or error).lower()
        raise KprobeError(
            f"no Ray cluster answers at {address} ({cause}): start one with `ray start --head`."
        ) from error
