import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kprobe.timing.statistics import estimate, is_stable, ratio, slowdown, unpaired_slowdown


def paired_rounds(seed, factor, *, time=100.0, noise=0.015, rounds=20):
    """Both sides in random order in each round, on a device whose speed wanders and sometimes stalls."""
    chance = random.Random(seed)
    speed, sides = 1.0, {"new": [], "old": []}
    for _ in range(rounds):
        for side in chance.sample(sorted(sides), 2):
            speed *= math.exp(chance.gauss(0.002, 0.01))
            stall = chance.uniform(1.2, 3) if chance.random() < 0.03 else 1
            sides[side].append(
                time * (factor if side == "new" else 1) * speed * stall * chance.lognormvariate(0, noise)
            )
    return sides["new"], sides["old"]


def alarms(factor, **conditions):
    return sum(slowdown(*paired_rounds(seed, factor, **conditions), limit=0.05) == "slower" for seed in range(100))


@pytest.mark.parametrize("noise", [0.002, 0.015, 0.04, 0.1])
def test_a_kernel_is_never_slower_than_itself(noise):
    assert alarms(1.0, noise=noise) == 0


def test_a_planted_slowdown_is_caught():
    assert alarms(1.1) >= 95
    assert alarms(1.1, noise=0.04) >= 60
    assert alarms(1.1, noise=0.04, rounds=60) >= 95


def test_a_slowdown_within_the_limit_is_let_through():
    assert alarms(1.03) == 0


def test_under_a_microsecond_is_no_slowdown():
    assert slowdown(*paired_rounds(0, 1.15, time=4), limit=0.05) == "not slower"


def test_the_drift_is_enough_to_fool_a_comparison_of_one_side_after_the_other():
    series = [paired_rounds(seed, 1.0, rounds=40)[0] for seed in range(100)]
    assert sum(unpaired_slowdown(times[20:], times[:20], limit=0.05) == "slower" for times in series) > 5


def test_it_says_when_it_cannot_tell():
    assert slowdown([200] * 5, [100] * 5, limit=0.05) == "cannot tell"
    assert slowdown([200] * 6, [100] * 6, limit=0.05) == "slower"
    assert slowdown([90, 120] * 10, [100] * 20, limit=0.05) == "cannot tell"
    assert slowdown([], [], limit=0.05) == "cannot tell"


@pytest.mark.parametrize(("count", "low", "high"), [(1, 1, 1), (6, 1, 6), (9, 2, 8), (20, 6, 15), (100, 40, 61)])
def test_the_interval_has_the_sign_test_s_ranks(count, low, high):
    found = estimate(range(count, 0, -1))
    assert (found.low, found.median, found.high) == (low, (count + 1) / 2, high)


def test_the_interval_covers_a_skewed_median():
    chance = random.Random(0)
    intervals = [estimate([chance.expovariate(1) for _ in range(20)]) for _ in range(2000)]
    assert 0.95 <= sum(each.low <= math.log(2) <= each.high for each in intervals) / 2000 <= 0.98


@given(st.lists(st.tuples(st.floats(0, 1e7), st.floats(0, 1e7)), min_size=1))
def test_swapping_the_sides_inverts_the_ratio(pairs):
    first, second = zip(*pairs, strict=True)
    forth, back = ratio(first, second), ratio(second, first)
    assert (forth.low * back.high, forth.median * back.median) == pytest.approx((1, 1))


def test_warm_up_lasts_while_the_times_fall():
    times = [100 + 400 * 0.8**call for call in range(60)]
    settled = next(count for count in range(60) if is_stable(times[:count]))
    assert times[settled] < 102


def test_noise_does_not_prolong_warm_up():
    chance = random.Random(0)
    assert sum(is_stable([chance.gauss(5, 0.5) for _ in range(10)]) for _ in range(100)) >= 80
