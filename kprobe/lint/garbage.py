"""Keep Python's collector out of a file's analysis, whose thousands of objects all live until it is done."""

import gc
import itertools
from collections.abc import Iterator
from contextlib import contextmanager

_FILES_PER_SWEEP = 1000
_files_done = itertools.count(1)


@contextmanager
def collector_paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            # What a cache kept past its own file is old by now, and only a full collection frees it.
            gc.collect(0 if next(_files_done) % _FILES_PER_SWEEP else 2)
            gc.enable()
