"""Judges and caches that stay warm from one candidate to the next."""

import os
import queue
import shutil
import tempfile
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from msgspec.structs import replace

from kprobe.batch import resources
from kprobe.batch.admission import admit
from kprobe.batch.devices import survey_machine
from kprobe.batch.fork_server import ForkServer
from kprobe.batch.job_slots import JobSlots
from kprobe.batch.judge_process import JudgeProcess
from kprobe.batch.replies import with_trust_checked
from kprobe.batch.solutions import runnable
from kprobe.batch.static_result import decide_unrun, stamped, with_static_findings
from kprobe.batch.task_queue import TaskQueue
from kprobe.build import Builder
from kprobe.build.background import in_background
from kprobe.build.directory import time_limit
from kprobe.lint import Examination, examine
from kprobe.model.case import Case
from kprobe.model.case_store import CaseStore
from kprobe.model.errors import KprobeError
from kprobe.model.extension import BuildFailure, BuildRequest
from kprobe.model.options import Options, Task, emulated_arch
from kprobe.model.result import Result
from kprobe.wire.jobs import JudgeConfig, JudgeRequest

_NO_KERNEL = ("KP501", "error")
_JOBS_FOR_A_BUILD_AHEAD = 4


class JudgePool(AbstractContextManager["JudgePool"]):
    """Safe to use from several threads. With `out`, failing cases are stored there and run first the next time."""

    def __init__(self, options: Options, *, out: Path | None = None) -> None:
        self.options = options
        self.environment, gpus = survey_machine(options)
        device = self.environment.device
        self.on_status: Callable[[str], None] = lambda _: None
        """Told of one-time work that takes long."""
        consent = admit(options)
        time_limit()  # a bad setting is refused before any work
        self._cases = CaseStore(out) if out else None
        arch = gpus[0].arch if gpus else None
        self._builders = [*([Builder("cuda", arch)] if gpus else []), Builder("cpu", emulated_arch(options, arch))]
        self.scratch = Path(tempfile.mkdtemp(prefix="kprobe-"))
        """Removed when the session ends, even if this process is killed."""
        self.scratch.chmod(0o711)
        self._fork_server = ForkServer(self.scratch, consent)
        self._jobs = options.jobs or resources.default_jobs(gpus)
        memory, scratch = resources.memory() // self._jobs, str(self.scratch)
        (draws := self.scratch / "draws").mkdir()
        draws.chmod(0o755)
        config = JudgeConfig(
            options, device, None, memory, os.environ | consent, scratch, str(draws), resources.memory() // 8
        )
        places = (gpus[index % len(gpus)] if gpus else None for index in range(self._jobs))
        self._slots = JobSlots([JudgeProcess(self._fork_server, replace(config, gpu=gpu)) for gpu in places])
        self._linting, self._preparing = threading.Lock(), threading.Lock()
        self._is_prepared = self._is_closed = False

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_lost(self) -> bool:
        """Whether its fork server has ended, so that nothing more can be judged."""
        return self._fork_server.has_ended()

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._fork_server.close(is_unused=not self._is_prepared)
            self._slots.close_idle()
            shutil.rmtree(self.scratch, ignore_errors=True)

    def _prepare(self) -> None:
        with self._preparing:
            if self._is_prepared:
                return
            notice = threading.Timer(3.0, self.on_status, ["precompiling torch's headers, once for this machine"])
            notice.daemon = True
            notice.start()
            try:
                for builder in self._builders[1:]:
                    in_background(builder.prepare)
                self._builders[0].prepare()
            finally:
                notice.cancel()
            self._is_prepared = True

    def judge(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Result]]:
        """In order of completion. What a shared GPU failed at is tried again at the end: together, and then alone."""
        due = yield from self._judge_or_put_off(tasks)
        if len(due) > 1:
            self._slots.close_idle()
            due = yield from self._judge_or_put_off(due)
        for task in due:
            self._slots.close_idle()
            yield task, self.judge_one(task)

    def _judge_or_put_off(self, tasks: Sequence[Task]) -> Generator[tuple[Task, Result], None, list[Task]]:
        again = []
        for task, result in self._judge_together(tasks):
            if self._may_need_more_room(result) and min(self._jobs, len(tasks)) > 1:
                again.append(task)
            else:
                yield task, result
        return again

    def _may_need_more_room(self, result: Result) -> bool:
        return result.retryable and self.environment.device == "cuda"

    def _judge_together(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Result]]:
        task_queue = TaskQueue(tasks)
        finished: queue.SimpleQueue[tuple[Task, Result] | Exception] = queue.SimpleQueue()

        def work() -> None:
            try:
                reference = None
                while task := task_queue.take(reference):
                    reference = task.reference
                    finished.put((task, self.judge_one(task)))
            except Exception as error:
                finished.put(error)

        for _ in range(min(self._jobs, len(tasks))):
            threading.Thread(target=work, daemon=True).start()
        # Jobs that wait for a GPU leave their cores idle.
        for _ in range(self._jobs // _JOBS_FOR_A_BUILD_AHEAD if self.environment.device == "cuda" else 0):
            in_background(self._build_ahead, task_queue)
        try:
            for _ in tasks:
                if isinstance(outcome := finished.get(), Exception):
                    raise outcome
                yield outcome
        finally:
            task_queue.clear()

    def _build_ahead(self, task_queue: TaskQueue) -> None:
        while task := task_queue.foresee(2 * self._jobs):
            examination = self._examine(task)
            for request in () if decide_unrun(task, examination, lint=self.options.lint) else examination.builds:
                self._build_early(request)

    def _build_early(self, request: BuildRequest) -> None:
        """Beside a GPU's build, the search for races needs the emulator's."""
        self._prepare()
        for builder in self._builders:
            if isinstance(builder.build(request), BuildFailure):
                return

    def _examine(self, task: Task) -> Examination:
        with self._linting:
            return examine(Path(task.candidate), Path(task.reference) if task.reference else None, self.options.entry)

    def judge_one(
        self,
        task: Task,
        *,
        only: Case | None = None,
        first: tuple[Case, ...] = (),
        trace: Path | None = None,
        stop: threading.Event | None = None,
    ) -> Result:
        """With `only`, just that case runs; `first` stands for the stored ones. `trace` gets a Chrome trace.

        Setting `stop` ends the judging, with an `inconclusive`.
        """
        if self._is_closed:
            raise KprobeError("this session is closed.")
        task = with_trust_checked(task)
        stored = (only,) if only else self._cases.cases_of(task) if self._cases else first
        with runnable(task, self.scratch) as (files, claim, refusal):
            result = refusal or claim(self._judge_files(files, stored, trace, stop, is_replay=only is not None))
        if self._cases and not only:
            result = with_case_kept(result, task, self._cases, self.options)
        return stamped(result, task, self.environment.device)

    def _judge_files(
        self, task: Task, stored: tuple[Case, ...], trace: Path | None, stop: threading.Event | None, *, is_replay: bool
    ) -> Result:
        examination = self._examine(task)
        if result := decide_unrun(task, examination, lint=self.options.lint):
            return result
        self._prepare()
        findings = examination.findings if self.options.lint else ()
        trace_path = str(trace.absolute()) if trace else None
        numbers = examination.integers, examination.extents
        job = JudgeRequest(task, str(Path.cwd()), *numbers, stored, is_replay, trace_path)
        job = replace(job, lacks_kernels=any((each.rule, each.severity) == _NO_KERNEL for each in findings))
        with self._slots.taken(task.reference) as process:
            for request in examination.builds:
                in_background(self._build_early, request)
            result = process.judge(job, stop)
        if self._may_need_more_room(result) and not (stop and stop.is_set()):
            self._slots.thin_out()
        return with_static_findings(result, findings)


def with_case_kept(result: Result, task: Task, cases: CaseStore, options: Options) -> Result:
    if result.failure is None:
        return result
    return replace(result, failure=replace(result.failure, replay=cases.keep(task, result.failure.case, options)))
