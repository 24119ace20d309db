"""The sessions behind calls that name none."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kprobe.api.session import Session
from kprobe.api.settings import to_options
from kprobe.model.errors import KprobeError
from kprobe.model.options import Options
from kprobe.timing.nvml import visible_gpus

_SHARED_SESSIONS = 2
_sharing = threading.Lock()


def shared_session(gpu: int | None = None, /, **options: Any) -> Session:
    """One of the last few that were asked for, if it has these options. `gpu` keeps it to that one."""
    with _sharing:
        return _shared(os.getpid(), gpu, to_options(options))


@functools.lru_cache(_SHARED_SESSIONS)
def _shared(process: int, gpu: int | None, options: Options) -> Session:
    with _seeing_only(gpu):
        return Session(**{name: getattr(options, name) for name in options.__struct_fields__})


@contextmanager
def _seeing_only(index: int | None) -> Iterator[None]:
    """A session takes the GPUs that are visible when it starts."""
    if index is None:
        yield
        return
    gpus, before = visible_gpus(), os.environ.get("CUDA_VISIBLE_DEVICES")
    if index >= len(gpus):
        raise KprobeError(f"`device` {index} cannot be honoured: the number of visible GPUs is {len(gpus)}.")
    os.environ["CUDA_VISIBLE_DEVICES"] = gpus[index].uuid
    try:
        yield
    finally:
        del os.environ["CUDA_VISIBLE_DEVICES"]
        os.environ.update({} if before is None else {"CUDA_VISIBLE_DEVICES": before})
