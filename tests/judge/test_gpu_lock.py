"""Each lock stands for a process: `flock` tells open files apart, not processes."""

import threading
import time

import pytest

from kprobe.judge.gpu_lock import GpuLock
from kprobe.wire.own_time import OwnTime


@pytest.fixture
def lock(tmp_path):
    return lambda clock=None: GpuLock(tmp_path, "gpu", clock or OwnTime())


def enter_in_background(scope, order, name):
    def enter():
        with scope:
            order.append(name)

    thread = threading.Thread(target=enter, daemon=True)
    thread.start()
    time.sleep(0.2)
    return thread


def test_timing_waits_for_checks_and_goes_before_new_ones(lock):
    order = []
    with lock().shared():
        enter_in_background(lock().shared(), order, "beside").join(10)
        timing = enter_in_background(lock().exclusive(), order, "timing")
        later = enter_in_background(lock().shared(), order, "later")
        assert order == ["beside"]
    for thread in (timing, later):
        thread.join(10)
    assert order == ["beside", "timing", "later"]


def test_memory_is_shared_until_it_is_full(lock):
    order = []
    with lock().memory(0.5):
        enter_in_background(lock().memory(0.5), order, "fits").join(10)
        waiting = enter_in_background(lock().memory(3.0), order, "all")
        assert order == ["fits"]
    waiting.join(10)
    assert order == ["fits", "all"]


@pytest.mark.parametrize(("patience", "expected"), [(60, ["small", "all"]), (0, ["all", "small"])])
def test_what_fits_passes_what_does_not_while_that_is_patient(lock, patience, expected):
    order = []
    with lock().memory(0.5):
        threads = [
            enter_in_background(lock().memory(1.0, patience), order, "all"),
            enter_in_background(lock().memory(0.25), order, "small"),
        ]
        threads[1].join(10 if patience else 0)
    for thread in threads:
        thread.join(10)
    assert order == expected


def test_a_long_check_gives_way_to_timing(lock):
    order, checking = [], lock()
    with checking.shared():
        timing = enter_in_background(lock().exclusive(), order, "timing")
        checking.give_way()
        assert order == ["timing"]
    timing.join(10)


@pytest.mark.parametrize("scope", [lambda lock: lock.exclusive(), lambda lock: lock.memory(1.0)])
def test_a_judges_clock_stands_still_while_it_waits(lock, scope):
    clock, order = OwnTime(), []
    seen_by_its_owner = OwnTime(clock.descriptor)
    with scope(lock()):
        waiting = enter_in_background(scope(lock(clock)), order, "second")
        stopped = seen_by_its_owner.now()
        time.sleep(0.01)
        assert seen_by_its_owner.now() == stopped
    waiting.join(10)
    assert order == ["second"] and stopped < seen_by_its_owner.now() < time.monotonic()


def test_a_doubled_share_waits_for_its_holders_and_goes_before_newcomers(lock):
    order, large, small = [], lock(), lock().memory(0.125)
    small.__enter__()
    with large.memory(0.75):
        doubling = threading.Thread(target=large.double_memory, args=(60,), daemon=True)
        doubling.start()
        time.sleep(0.2)
        newcomer = enter_in_background(lock().memory(0.125), order, "newcomer")
        assert doubling.is_alive()
        small.__exit__(None, None, None)
        doubling.join(10)
        time.sleep(0.2)
        assert not doubling.is_alive() and not order
    newcomer.join(10)
    assert order == ["newcomer"]


def test_two_that_double_their_shares_do_not_wait_for_each_other_for_ever(lock):
    first, second = lock(), lock()
    with first.memory(0.5), second.memory(0.5):
        threads = [threading.Thread(target=each.double_memory, args=(0.1,), daemon=True) for each in (first, second)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(10)
        assert not any(thread.is_alive() for thread in threads)
    with lock().memory(1.0, patience=0):
        pass
