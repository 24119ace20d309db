"""Hand out tasks so that a problem's answers are computed by as few judges as possible."""

import threading
from collections import deque
from collections.abc import Iterable

from kprobe.model.options import Task


class TaskQueue:
    def __init__(self, tasks: Iterable[Task]) -> None:
        self._waiting: dict[str, deque[Task]] = {}
        for task in tasks:
            self._waiting.setdefault(task.reference, deque()).append(task)
        self._untouched = deque(self._waiting)
        self._lock = threading.Lock()

    def take(self, last_reference: str | None) -> Task | None:
        """One of the same problem; else one of a problem that nobody has begun; else one where most are left."""
        with self._lock:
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
            return task

    def clear(self) -> None:
        with self._lock:
            self._waiting.clear()
