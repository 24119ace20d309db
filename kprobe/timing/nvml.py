"""Read the GPUs and their state from the driver, without starting CUDA. No setting is ever changed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pynvml

from kprobe.model.timing import Conditions
from kprobe.wire.jobs import Gpu

_THROTTLING = {
    0x04: "The GPU was held back by its power limit.",
    0x08: "The GPU's hardware slowed it down.",
    0x20: "The GPU was held back by its temperature.",
    0x40: "The GPU was held back by its temperature.",
    0x80: "The GPU was held back by its power supply.",
}


@contextmanager
def _driver() -> Iterator[None]:
    pynvml.nvmlInit()
    try:
        yield
    finally:
        pynvml.nvmlShutdown()


def visible_gpus() -> list[Gpu]:
    """Those that `CUDA_VISIBLE_DEVICES` leaves. As in CUDA, the list ends at the first entry that names none."""
    found = []
    with suppress(pynvml.NVMLError), _driver():
        handles = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
        everything = ",".join(map(str, range(len(handles))))
        for entry in os.environ.get("CUDA_VISIBLE_DEVICES", everything).split(","):
            if (handle := _find(entry.strip(), handles)) is None:
                break
            found.append(_describe(handle))
    return found


def _find(entry: str, handles: list[Any]) -> Any:
    if entry.isdecimal():
        return handles[int(entry)] if int(entry) < len(handles) else None
    if entry.startswith("MIG-"):
        return pynvml.nvmlDeviceGetHandleByUUID(entry)
    return next((each for each in handles if entry and pynvml.nvmlDeviceGetUUID(each).startswith(entry)), None)


def _describe(handle: Any) -> Gpu:
    uuid = pynvml.nvmlDeviceGetUUID(handle)
    card = pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(handle) if uuid.startswith("MIG-") else handle
    major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(card)
    memory, others = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2, 0
    with suppress(pynvml.NVMLError):  # a GPU that shares the machine's memory reports none
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle).free
    with suppress(pynvml.NVMLError):
        others = len(pynvml.nvmlDeviceGetComputeRunningProcesses(handle))
    driver = pynvml.nvmlSystemGetDriverVersion()
    return Gpu(uuid, pynvml.nvmlDeviceGetName(handle), f"{major}.{minor}", memory, driver, others)


def read_conditions(gpu: Gpu, *, cold_cache: bool, tf32: bool) -> Conditions:
    spoilers = [f"{gpu.other_users} other processes had the GPU open."] if gpu.other_users else []
    clocks: list[int | None] = [None, None]
    with suppress(pynvml.NVMLError), _driver():
        handle = pynvml.nvmlDeviceGetHandleByUUID(gpu.uuid)
        clocks = [pynvml.nvmlDeviceGetClockInfo(handle, kind) for kind in (pynvml.NVML_CLOCK_SM, pynvml.NVML_CLOCK_MEM)]
        reasons = pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(handle)
        spoilers += dict.fromkeys(sentence for bit, sentence in _THROTTLING.items() if reasons & bit)
    return Conditions(cold_cache, tf32, clocks[0], clocks[1], tuple(spoilers))
