"""How much of this machine a run may use. A container's limits count."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

from kprobe.wire.jobs import Gpu

_MEMORY_FOR_A_JOB = 3 << 30
_GPU_MEMORY_FOR_A_JOB = 3 << 30


def memory() -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit = _cgroup("memory.max")
    return min(physical, int(limit[0])) if limit else physical


def default_jobs(gpus: Sequence[Gpu]) -> int:
    limits = [len(os.sched_getaffinity(0)), memory() // _MEMORY_FOR_A_JOB]
    if quota := _cgroup("cpu.max"):
        limits.append(math.ceil(int(quota[0]) / int(quota[1])))
    if gpus:
        limits.append(sum(gpu.memory for gpu in gpus) // _GPU_MEMORY_FOR_A_JOB)
    return max(1, min(limits))


def _cgroup(name: str) -> list[str]:
    try:
        words = Path("/sys/fs/cgroup", name).read_text().split()
    except OSError:
        return []
    return words if words and words[0].isdecimal() else []
