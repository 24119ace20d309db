import os
from pathlib import Path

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


def test_a_quick_reference_stays_in_paired_rounds(tmp_path):
    kept(tmp_path).offer("eager", Samples(device=[900.0], wall=[950.0]))
    assert kept(tmp_path).recall("eager") is None


def test_old_times_are_taken_again(tmp_path):
    kept(tmp_path).offer("eager", SLOW)
    os.utime(next(tmp_path.iterdir()), (0, 0))
    assert kept(tmp_path).recall("eager") is None
