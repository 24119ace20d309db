from concurrent.futures import ThreadPoolExecutor, wait

from kprobe.batch.task_queue import TaskQueue
from kprobe.model.options import Task

TASKS = [Task(f"{problem}{number}", problem) for number in range(3) for problem in "ab"]


def test_a_judge_stays_with_its_problem_and_a_new_one_takes_another():
    task_queue = TaskQueue(TASKS)
    assert [task_queue.take(last).candidate for last in (None, None, "a", "b", "b", "b")] == [
        *("a0", "b0", "a1", "b1", "b2", "a2")
    ]
    assert task_queue.take("a") is None


def test_the_next_tasks_of_the_problems_in_hand_are_foreseen_first_and_each_only_once():
    task_queue = TaskQueue([*TASKS, Task("c0", "c")])
    task_queue.take(None), task_queue.take(None)
    assert [task.candidate for task in iter(lambda: task_queue.foresee(9), None)] == ["a1", "b1", "a2", "b2", "c0"]
    assert task_queue.take("b").candidate == "b1"
    assert task_queue.foresee(9) is None


def test_foresight_waits_at_its_lead_until_a_task_is_taken_or_the_batch_ends():
    task_queue = TaskQueue(TASKS)
    assert [task_queue.foresee(2).candidate for _ in range(2)] == ["a0", "a1"]
    with ThreadPoolExecutor(1) as pool:
        for release, expected in ((lambda: task_queue.take(None), Task("a2", "a")), (task_queue.clear, None)):
            foreseen = pool.submit(task_queue.foresee, 2)
            was_waiting = wait([foreseen], 0.05).not_done
            release()
            assert was_waiting and foreseen.result(10) == expected
