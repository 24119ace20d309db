"""Hand out tasks so that a problem's answers are computed by as few judges as possible."""

import threading
from collections import Counter, deque
from collections.abc import Iterable
from itertools import islice

from kprobe.model.options import Task


class TaskQueue:
    def __init__(self, tasks: Iterable[Task]) -> None:
        self._waiting: dict[str, deque[Task]] = {}
        for task in tasks:
            self._waiting.setdefault(task.reference, deque()).append(task)
        self._untouched = deque(self._waiting)
        self._foreseen = Counter[str]()
        """How many at the head of each problem's line."""
        self._changed = threading.Condition()

    def take(self, last_reference: str | None) -> Task | None:
        """One of the same problem; else one of a problem that nobody has begun; else one where most are left."""
        with self._changed:
            if not self._waiting:
                return None
            reference = last_reference
            while reference not in self._waiting and self._untouched:
                reference = self._untouched.popleft()
            if reference is None or reference not in self._waiting:
                reference = max(self._waiting, key=lambda each: len(self._waiting[each]))
            task = self._waiting[reference].popleft()
            if not self._waiting[reference]:
                del self._waiting[reference]
            self._foreseen -= Counter([reference])
            self._changed.notify_all()
            return task

    def foresee(self, lead: int) -> Task | None:
        """One that will be taken soon, and each only once. It waits while `lead` of those have not been taken."""
        with self._changed:
            self._changed.wait_for(lambda: self._foreseen.total() < lead)
            begun = len(self._waiting) - len(self._untouched)  # those come first
            unseen = [
                (max(0, place + 1 - begun), self._foreseen[reference], reference)
                for place, (reference, line) in enumerate(islice(self._waiting.items(), begun + lead))
                if self._foreseen[reference] < len(line)
            ]
            if not unseen:
                return None
            _, position, reference = min(unseen)
            self._foreseen[reference] += 1
            return self._waiting[reference][position]

    def clear(self) -> None:
        with self._changed:
            self._waiting.clear()
            self._foreseen.clear()
            self._changed.notify_all()
