from kprobe.batch.task_queue import TaskQueue
from kprobe.model.options import Task

TASKS = [Task(f"{problem}{number}", problem) for number in range(3) for problem in "ab"]


def test_a_judge_stays_with_its_problem_and_a_new_one_takes_another():
    task_queue = TaskQueue(TASKS)
    assert [task_queue.take(last).candidate for last in (None, None, "a", "b", "b", "b")] == [
        *("a0", "b0", "a1", "b1", "b2", "a2")
    ]
    assert task_queue.take("a") is None
