"""Bring out work that a candidate leaves to a thread."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_DELAY_SECONDS = 0.02
_PATIENCE_SECONDS = 0.5


@contextmanager
def slow_threads() -> Iterator[None]:
    """New threads start late, so one that nothing waits for cannot finish in time by luck."""

    def delay(*_: object) -> None:
        sys.setprofile(None)
        time.sleep(_DELAY_SECONDS)

    threading.setprofile(delay)
    try:
        yield
    finally:
        threading.setprofile(None)


def await_threads() -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join(max(0.0, deadline - time.monotonic()))
