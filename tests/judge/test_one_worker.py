"""One worker serves many calls and workloads. Neither that nor its own failures count against a candidate."""

import pytest

from kprobe import api
from tests.formats.datasets import KERNEL, MODEL

TWO_WORKLOADS = MODEL + 'WORKLOADS = [{"ROWS": 9}, {"GAIN": 0.5}]\n'
REMEMBERS_GAINS = """
gains = []

class ModelNew(torch.nn.Module):
    def forward(self, x):
        if GAIN not in gains:
            gains.append(GAIN)
            print("seen", gains)
        return cubed(x, x.new_empty(x.shape), gains[WHICH])
"""
USES_AN_EARLIER_LAUNCH = """
units = [torch.ones(1, device="cuda")] * 9

class ModelNew(torch.nn.Module):
    def forward(self, x):
        units.append(cubed(x.new_ones(1), x.new_zeros(1)))
        return cubed(x, x.new_empty(x.shape), GAIN * units.pop(0).item())
"""
FAILS_ONCE_IN_A_WHILE = """
calls = 0

class ModelNew(torch.nn.Module):
    def forward(self, x):
        global calls
        calls += 1
        return cubed(x, x.new_empty(x.shape), 2.0 if calls == 12 else GAIN)
"""
LEAVES_NO_MEMORY = """
import gc

def refuse(size):
    raise MemoryError("out of memory")

for each in gc.get_objects():
    if type(each).__name__ == "EmulatedDevice":
        each.allocate = refuse

class ModelNew(torch.nn.Module):
    def forward(self, x):
        return cubed(x, x.new_empty(x.shape), GAIN)
"""


@pytest.fixture(scope="module")
def session():
    with api.Session(device="cpu", fuzz=10, jobs=1, lint=False) as opened:
        yield opened


def test_the_next_workload_gets_the_same_worker(session):
    result = session.run(KERNEL + REMEMBERS_GAINS.replace("WHICH", "-1"), TWO_WORKLOADS)
    assert result.verdict == "pass" and "seen [1.0, 0.5]" in result.output


def test_what_an_earlier_workload_left_is_no_fault(session):
    result = session.run(KERNEL + REMEMBERS_GAINS.replace("WHICH", "0"), TWO_WORKLOADS)
    assert result.verdict == "pass" and "seen [0.5]" in result.output


def test_what_a_skipped_launch_spoils_much_later_is_no_fault(session):
    result = session.run(KERNEL + USES_AN_EARLIER_LAUNCH, MODEL)
    assert result.verdict == "pass", result.summary


def test_a_late_fault_of_its_own_still_counts(session):
    assert session.run(KERNEL + FAILS_ONCE_IN_A_WHILE, MODEL).verdict in ("wrong", "fragile")


def test_a_worker_without_room_for_a_large_input_accuses_nobody(session):
    result = session.run(KERNEL + LEAVES_NO_MEMORY, MODEL.replace("= 4, ", "= 1_000_000, "))
    assert (result.verdict, result.retryable) == ("inconclusive", True), result.summary
