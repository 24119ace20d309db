"""kprobe's builds in this very process, for comparing with tools that cannot reach a worker."""

import ctypes

from kprobe.build import Builder
from kprobe.model.extension import Built
from kprobe.worker import extensions


def use_kprobe(builder: Builder) -> list[Built]:
    """Returns the list of what gets loaded."""
    loaded: list[Built] = []
    ctypes.CDLL(str(builder.runtime_library()), ctypes.RTLD_GLOBAL)
    extensions.intercept(builder.build, loaded.append)
    return loaded
