"""Read the GPUs and their state from the driver, without starting CUDA in this process. No setting is changed."""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from typing import Any, NamedTuple

import pynvml

from kprobe.model.timing import Conditions
from kprobe.timing.cuda_order import cuda_uuids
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
    """Those that CUDA would see, in its order, so that an index means what it does to PyTorch."""
    found = []
    with suppress(pynvml.NVMLError), _driver():
        devices = _usable_devices()
        for uuid in _visible(devices):
            with suppress(pynvml.NVMLError):
                found.append(_describe(uuid, devices[uuid]))
    return found


class _NvmlDevice(NamedTuple):
    handle: Any
    card: Any
    """The same, but for a MIG slice."""
    card_uuid: str


def _usable_devices() -> dict[str, _NvmlDevice]:
    """By UUID. NVML also counts the cards that are lost, or that this process has no permission for."""
    devices = {}
    for index in range(pynvml.nvmlDeviceGetCount()):
        with suppress(pynvml.NVMLError):
            card = pynvml.nvmlDeviceGetHandleByIndex(index)
            card_uuid = pynvml.nvmlDeviceGetUUID(card)
            for uuid, handle in _slices(card) if _is_sliced(card) else [(card_uuid, card)]:
                devices[uuid] = _NvmlDevice(handle, card, card_uuid)
    return devices


def _is_sliced(card: Any) -> bool:
    with suppress(pynvml.NVMLError):
        return bool(pynvml.nvmlDeviceGetMigMode(card)[0] == pynvml.NVML_DEVICE_MIG_ENABLE)
    return False


def _slices(card: Any) -> Iterator[tuple[str, Any]]:
    for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card)):
        with suppress(pynvml.NVMLError):  # the indices have gaps
            handle = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card, index)
            yield pynvml.nvmlDeviceGetUUID(handle), handle


def _visible(devices: dict[str, _NvmlDevice]) -> list[str]:
    setting = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not devices or setting == "":
        return []
    cards = list(dict.fromkeys(device.card_uuid for device in devices.values()))
    entries = cards if setting is None else [entry.strip() for entry in setting.split(",")]
    is_plain = (len(devices) == 1 and setting in (None, "0")) or (setting and set(entries) <= set(devices))
    # Starting CUDA takes up to seconds, so it is asked only where the answer is in doubt.
    if not is_plain and (order := cuda_uuids()) is not None:
        by_digits = {uuid.partition("-")[2].lower(): uuid for uuid in devices}
        return [by_digits[digits] for digits in order if digits in by_digits]
    # As in CUDA, the list ends at the first entry that names no device.
    return list(dict.fromkeys(takewhile(bool, (_named(entry, cards, devices) for entry in entries))))


def _named(entry: str, cards: list[str], devices: dict[str, _NvmlDevice]) -> str:
    """By an index or the start of a UUID. A sliced card stands for its first slice."""
    if entry.isdecimal():
        entry = cards[int(entry)] if int(entry) < len(cards) else ""
    matches = (uuid for uuid, each in devices.items() if uuid.startswith(entry) or each.card_uuid.startswith(entry))
    return next(matches, "") if entry else ""


def _describe(uuid: str, device: _NvmlDevice) -> Gpu:
    major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(device.card)
    memory, others = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2, 0
    with suppress(pynvml.NVMLError):  # a GPU that shares the machine's memory reports none
        memory = pynvml.nvmlDeviceGetMemoryInfo(device.handle).free
    with suppress(pynvml.NVMLError):
        others = len(pynvml.nvmlDeviceGetComputeRunningProcesses(device.handle))
    name = pynvml.nvmlDeviceGetName(device.card) if uuid == device.card_uuid else _slice_name(device)
    return Gpu(uuid, name, f"{major}.{minor}", memory, pynvml.nvmlSystemGetDriverVersion(), others)


def _slice_name(device: _NvmlDevice) -> str:
    """With its size, so that its times are never set beside a whole card's. Older drivers leave that out."""
    with suppress(pynvml.NVMLError):
        if "MIG" in (name := str(pynvml.nvmlDeviceGetName(device.handle))):
            return name
    name = f"{pynvml.nvmlDeviceGetName(device.card)} MIG"
    with suppress(pynvml.NVMLError):
        size = pynvml.nvmlDeviceGetAttributes(device.handle)
        name += f" {size.gpuInstanceSliceCount}g.{math.ceil(size.memorySizeMB / 1024)}gb"
    return name


@contextmanager
def driver_kept_open() -> Iterator[None]:
    """Opening it is most of what `read_conditions` takes."""
    with ExitStack() as stack:
        with suppress(pynvml.NVMLError):
            stack.enter_context(_driver())
            _usable_devices()
        yield


def read_conditions(gpu: Gpu, *, cold_cache: bool, tf32: bool) -> Conditions:
    spoilers = [f"{gpu.other_users} other processes had the GPU open."] if gpu.other_users else []
    clocks: list[int | None] = [None, None]
    with suppress(pynvml.NVMLError, KeyError), _driver():
        card = _usable_devices()[gpu.uuid].card  # a slice has no clocks of its own
        with suppress(pynvml.NVMLError):
            clocks = [
                pynvml.nvmlDeviceGetClockInfo(card, kind) for kind in (pynvml.NVML_CLOCK_SM, pynvml.NVML_CLOCK_MEM)
            ]
        reasons = _clock_events(card)
        spoilers += dict.fromkeys(sentence for bit, sentence in _THROTTLING.items() if reasons & bit)
    return Conditions(cold_cache, tf32, clocks[0], clocks[1], tuple(spoilers))


def _clock_events(card: Any) -> int:
    try:
        return int(pynvml.nvmlDeviceGetCurrentClocksEventReasons(card))
    except pynvml.NVMLError_FunctionNotFound:
        # A driver from before 535 has only the former name, and has not deprecated it.
        return int(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(card))
