"""Lend out a pool's judges, and fewer of them after the machine has run short."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kprobe.batch.judge_process import JudgeProcess


class JobSlots:
    """Those at the end of `processes` rest first, so several GPUs should alternate in it."""

    def __init__(self, processes: Sequence[JudgeProcess]) -> None:
        self._processes = list(processes)
        self._busy: set[JudgeProcess] = set()
        self._limit, self._fewest = len(processes), (len(processes) + 1) // 2
        self._calm_jobs = 0
        self._vacancy = threading.Condition()

    @contextmanager
    def taken(self, reference: str) -> Iterator[JudgeProcess]:
        """If it can, one that holds the answers of this problem."""
        with self._vacancy:
            self._vacancy.wait_for(lambda: len(self._busy) < self._limit)
            free = [each for each in self._processes[: self._limit] if each not in self._busy]
            process = next((each for each in free if each.reference == reference), free[0])
            self._busy.add(process)
        try:
            yield process
        except BaseException:
            process.close()  # its judge may still answer the job that was given up
            raise
        finally:
            with self._vacancy:
                self._busy.remove(process)
                self._calm_jobs += 1
                if self._calm_jobs > len(self._processes):
                    self._limit, self._calm_jobs = min(self._limit + 1, len(self._processes)), 0
                self.close_idle(self._limit)
                self._vacancy.notify_all()

    def thin_out(self) -> None:
        """Half of the judges rest. One comes back each time that as many jobs have ended as there are judges."""
        with self._vacancy:
            self._limit, self._calm_jobs = self._fewest, 0
            self.close_idle(self._limit)

    def close_idle(self, spared: int = 0) -> None:
        """Each holds some of the GPU's memory, even without a job."""
        with self._vacancy:
            for process in set(self._processes[spared:]) - self._busy:
                process.close()
