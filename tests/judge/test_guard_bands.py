"""Guard bands and poison are written on one stream, and must not trouble a candidate that works on another."""

import pytest
import torch

from kprobe.worker import guards

pytestmark = pytest.mark.gpu

BUSY_CYCLES = 200_000_000


def test_poison_never_lands_on_what_another_stream_has_written():
    side = torch.cuda.Stream()
    for _ in range(2):  # a kernel's first launch waits for the whole device
        torch.cuda._sleep(BUSY_CYCLES)
        with guards.GuardedAllocations(guards.Guards(), 0x7FF77FF7):
            output = torch.empty(64, device="cuda")
        with torch.cuda.stream(side):
            output.fill_(1)
        torch.cuda.synchronize()
        assert output.tolist() == [1] * 64


def test_bands_are_not_inspected_before_they_are_written(monkeypatch):
    monkeypatch.setattr(guards, "_HELD_LIMIT", 0)
    watched, side = guards.Guards(), torch.cuda.Stream()
    for _ in range(2):
        torch.zeros(64 + 2 * guards._BAND_BYTES, dtype=torch.uint8, device="cuda")  # the memory that comes next
        torch.cuda.synchronize()
        torch.cuda._sleep(BUSY_CYCLES)
        watched.allocate(64)
        with torch.cuda.stream(side):
            watched.allocate(64)
        torch.cuda.synchronize()
        assert watched.take_faults() == []
