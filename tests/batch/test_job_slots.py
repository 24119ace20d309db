from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

import pytest
from msgspec.structs import replace

from kprobe.batch import JudgePool
from kprobe.batch.job_slots import JobSlots
from kprobe.model.options import Options, Task
from kprobe.model.result import Result


class Judge:
    reference, is_closed = None, False

    def close(self):
        self.is_closed = True


def use(slots, reference="a"):
    with slots.taken(reference) as judge:
        return judge


def test_a_problem_goes_to_the_judge_that_holds_its_answers():
    judges = [Judge() for _ in range(3)]
    judges[2].reference = "b"
    assert [use(JobSlots(judges), reference) for reference in "ab"] == [judges[0], judges[2]]


def test_a_judge_whose_job_was_given_up_is_ended():
    slots = JobSlots(judges := [Judge(), Judge()])
    with pytest.raises(KeyboardInterrupt), slots.taken("a"):
        raise KeyboardInterrupt
    assert [judge.is_closed for judge in judges] == [True, False]


def test_after_a_shortage_half_of_the_judges_rest_and_none_is_ended_at_work():
    slots = JobSlots(judges := [Judge() for _ in range(4)])
    with ThreadPoolExecutor(1) as pool, ExitStack() as first, ExitStack() as second, ExitStack() as third:
        for stack in (first, second, third):
            stack.enter_context(slots.taken("a"))
        slots.thin_out()
        slots.thin_out()
        assert [judge.is_closed for judge in judges] == [False, False, False, True]
        waiting = pool.submit(use, slots)
        first.close()
        assert wait([waiting], 0.05).not_done
        third.close()
        assert waiting.result(10) is judges[0]
        assert [judge.is_closed for judge in judges] == [False, False, True, True]


def test_resting_judges_come_back_one_by_one():
    slots = JobSlots(judges := [Judge() for _ in range(4)])
    judges[2].reference, judges[3].reference = "b", "c"
    slots.thin_out()
    assert [judges.index(use(slots, "b")) for _ in range(6)] == [0, 0, 0, 0, 0, 2]
    assert [judges.index(use(slots, "c")) for _ in range(5)] == [0, 0, 0, 0, 3]


@pytest.mark.parametrize(
    ("failures", "tries"),
    [((0, 0, 9), (1, 1, 2)), ((0, 1, 2), (1, 2, 3)), ((1, 9, 9), (2, 3, 3))],
    ids=["one", "one twice", "two for good"],
)
def test_what_a_shared_gpu_fails_at_is_tried_again_and_has_one_result(failures, tries):
    calls = [0, 0, 0]

    def judge_one(task):
        number = int(task.candidate)
        calls[number] += 1
        return Result(candidate=task.candidate, verdict="inconclusive", retryable=calls[number] <= failures[number])

    with JudgePool(Options(device="cpu", jobs=2)) as pool:
        pool.environment, pool.judge_one = replace(pool.environment, device="cuda"), judge_one
        results = [result for _, result in pool.judge([Task(name, "a") for name in "012"])]
    assert tuple(calls) == tries
    assert sorted((each.candidate, each.retryable) for each in results) == [
        (name, count == 9) for name, count in zip("012", failures, strict=True)
    ]
