import os
from pathlib import Path

import pytest

from kprobe.formats import read_problem
from kprobe.model.problem import Workload
from kprobe.timing.samples import KeptSamples, Samples
from tests.formats.datasets import MODEL

SLOW = Samples(device=[9e4] * 6, wall=[9e4] * 6, overhangs=[5.0], unexplained=[70.0])


def kept(folder, text=MODEL, name="a.py", rows=4, conditions="one card"):
    return KeptSamples(folder, read_problem(Path(name), text), Workload(values={"ROWS": rows}), conditions)


def test_a_slow_reference_is_timed_once_wherever_its_copies_lie(tmp_path):
    kept(tmp_path).offer("eager", SLOW)
    assert kept(tmp_path, name="b.py").recall("eager") == SLOW


def test_nothing_else_gets_its_times(tmp_path):
    kept(tmp_path).offer("eager", SLOW)
    others = [kept(tmp_path, MODEL + "\nGAIN = 2.0"), kept(tmp_path, rows=5), kept(tmp_path, conditions="another")]
    assert [each.recall("eager") for each in others] == [None] * 3
    assert kept(tmp_path).recall("compiled") is None


def quick(device, wall=950.0, scatter=0.0):
    return Samples(device=[device, device + scatter] * 3, wall=[wall] * 6)


@pytest.mark.parametrize("later", [quick(920.0), quick(900.0, wall=1000.0), quick(880.0, scatter=40.0)])
def test_a_quick_reference_stays_in_paired_rounds_while_its_times_drift(tmp_path, later):
    for samples in (quick(900.0), later):
        kept(tmp_path).offer("eager", samples)
        assert kept(tmp_path).recall("eager") is None


def test_times_that_come_out_the_same_twice_in_a_row_are_kept(tmp_path):
    for samples in (quick(800.0), quick(900.0), quick(903.0)):
        assert kept(tmp_path).recall("eager") is None
        kept(tmp_path).offer("eager", samples)
    assert kept(tmp_path).recall("eager") == quick(903.0)


def test_old_times_are_taken_again(tmp_path):
    kept(tmp_path).offer("eager", SLOW)
    os.utime(next(tmp_path.iterdir()), (0, 0))
    assert kept(tmp_path).recall("eager") is None
