"""Look for races and stray accesses on the GPU itself, where the emulator cannot follow a kernel."""

import os
import re
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import get_args

from kprobe.fuzz.instance import InvalidCaseError
from kprobe.judge.court import Court
from kprobe.judge.evidence import DecisiveError
from kprobe.judge.examiner import Attempt, Examiner
from kprobe.judge.fuzzing import Fuzzing
from kprobe.judge.sanitizer_log import Report, read_log
from kprobe.judge.sizes import Budget
from kprobe.judge.subject import Subject, Tool
from kprobe.model import runtime_rules as rules
from kprobe.model.case import Case, Sizes
from kprobe.model.evidence import Evidence
from kprobe.policy.decision import is_settled
from kprobe.policy.observations import Observations, Remark
from kprobe.timing.kernel_names import plain_name
from kprobe.wire.jobs import Sanitize, SanitizerTool
from kprobe.wire.messages import Call

# Small enough for racecheck, which is hundreds of times slower, and long enough for a pipeline to come round.
_BUDGET = Budget(4_000_000, 1_000_000_000)
_LOG_BYTES = 1 << 20
_CHECKS: dict[SanitizerTool, str] = {"racecheck": "races", "memcheck": "stray reads", "synccheck": "divergent barriers"}


class ComputeSanitizer:
    def __init__(self, court: Court, examiner: Examiner, observations: Observations, kernels: set[str]) -> None:
        """`kernels` are the plain names of those that run at the largest size."""
        self._court, self._examiner, self._observations = court, examiner, observations
        texts = examiner.subject.source_texts()
        # A library's own kernels are not the candidate's to mend.
        self._kernels = {name for name in kernels if any(re.search(rf"\b{name}\s*\(", text) for text in texts)}

    def check(self, fuzzing: Fuzzing, top: Sizes) -> str | None:
        """Returns why races went unchecked, if they did."""
        if not self._court.office.has_sanitizer():
            return "compute-sanitizer is not installed"
        if not self._kernels:
            return "its kernels are not in its own source"
        case, troubles = self._small_case(top), {}
        with ExitStack() as stack:
            started = {tool: self._start(tool, stack) for tool in get_args(SanitizerTool)}
            for tool, (subject, log) in started.items():
                report = self._run(subject, log, case)
                if fault := self._fault_in(report):
                    fuzzing.note(case, Attempt(fault), partial(self._rerun, tool))
                elif report.trouble:
                    troubles[tool] = f"{tool} did not finish: {report.trouble}"
                if is_settled(self._observations):
                    return None
        for tool in sorted(troubles.keys() - {"racecheck"}):
            self._observations.note_gap(f"{_CHECKS[tool]}, since {troubles[tool]}")
        self._observations.note_gap("races in global memory, and any that only other values bring about")
        return troubles.get("racecheck")

    def _small_case(self, top: Sizes) -> Case:
        """A smaller size serves only if the candidate is right there, and with the same kernels."""
        book = self._examiner.book
        case = book.plain(book.problem.fit(elements=_BUDGET.elements, flops=_BUDGET.flops))
        if case.sizes != top:
            attempt = self._examiner.attempt(case)
            launched = set(map(plain_name, attempt.called.kernels)) if attempt.called else set()
            if attempt.evidence or attempt.skipped or not self._kernels <= launched:
                return book.plain(top)
        return case

    def _start(self, tool: SanitizerTool, stack: ExitStack) -> tuple[Subject, int]:
        log = os.memfd_create("sanitizer")
        stack.callback(os.close, log)
        request = Sanitize(tool, tuple(sorted(self._kernels)))
        subject = self._examiner.subject.under(Tool(request, log))
        stack.callback(subject.stop)
        return subject, log

    def _run(self, subject: Subject, log: int, case: Case) -> Report:
        trouble = None
        try:
            subject.load(self._examiner.book.solve(case).instance)
            if raised := subject.call(Call()).raised:
                trouble = f"the call raises {raised.kind} under it"
        except (DecisiveError, InvalidCaseError) as error:
            trouble = str(error)
        subject.finish()
        report = read_log(os.pread(log, _LOG_BYTES, 0).decode(errors="replace"), subject.program.path.name)
        return report._replace(trouble=trouble or report.trouble)

    def _fault_in(self, report: Report) -> Evidence | None:
        """Warnings become remarks, since lanes of one warp may rightly count on running together."""
        found = [replace(each, kernel=min(self._kernels)) for each in report.found]
        warnings = [Remark(each, "warning") for each in found if each.rule is rules.WARP_HAZARD]
        self._observations.remarks += [each for each in warnings[:1] if each not in self._observations.remarks]
        return next((each for each in found if each.rule is not rules.WARP_HAZARD), None)

    def _rerun(self, tool: SanitizerTool, case: Case) -> Evidence | None:
        with ExitStack() as stack:
            report = self._run(*self._start(tool, stack), case)
        return self._fault_in(report) or (Evidence(rules.UNPROVEN, report.trouble) if report.trouble else None)
