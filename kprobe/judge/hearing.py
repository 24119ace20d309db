"""From one job's brief to its result."""

import hashlib
import os
import time
import traceback
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from kprobe.fuzz.problem import BrokenReferenceError
from kprobe.judge.baselines import Baselines
from kprobe.judge.brief import Brief
from kprobe.judge.court import Court
from kprobe.judge.places import Places
from kprobe.judge.summary import coverage
from kprobe.judge.trial import Trial
from kprobe.model import runtime_rules as rules
from kprobe.model.evidence import Evidence
from kprobe.model.modules import PLACED_MODULES
from kprobe.model.result import Result
from kprobe.model.verdict import is_accepted
from kprobe.policy.decision import decide
from kprobe.policy.observations import Observations, Sighting
from kprobe.wire.jobs import Judged
from kprobe.wire.operators import allow_tf32

_TRACEBACK_LINES = 12


def hear(court: Court, baselines: Baselines, brief: Brief) -> Judged:
    began, job, task, options = time.monotonic(), brief.job, brief.job.task, court.options
    with suppress(OSError):  # a confined judge may not see it, and needs it only to shorten paths
        os.chdir(job.directory)
    allow_tf32(False)
    baselines.library = brief.library
    PLACED_MODULES.use(brief.library.places)
    places, observations = Places(task, brief.program), Observations()
    trial, book, worn_out = None, None, False
    try:
        book = court.casebook(brief.reference, brief.helpers)
        trial = Trial(court, book, job, brief.program, places, observations, baselines)
        trial.run(brief.rival)
    except BrokenReferenceError as error:
        notes = (f"at {task.reference}:{error.line}",) if error.line else ()
        evidence = Evidence(rules.REFERENCE_FAILED, f"the reference {task.reference} {error}", notes=notes)
        observations.sightings.append(Sighting(evidence))
    except Exception as error:
        observations.sightings.append(Sighting(_own_failure(error)))
        worn_out = True
    result = _decided(brief, places, observations, strict=options.strict)
    if trial and book:
        result = replace(
            _with_trial(result, trial), coverage=coverage(observations, book.problem, backward=options.backward)
        )
    trace = trial.speed.chrome_trace if trial and job.trace_path else None
    return Judged(replace(result, seconds=round(time.monotonic() - began, 2)), worn_out, trace)


def unheard(brief: Brief, reason: str) -> Result:
    observations = Observations()
    observations.sightings.append(Sighting(Evidence(rules.MACHINE_FAULT, reason, may_pass=True)))
    return _decided(brief, Places(brief.job.task, brief.program), observations, strict=False)


def _decided(brief: Brief, places: Places, observations: Observations, *, strict: bool) -> Result:
    decision = decide(observations, strict=strict)
    return Result(
        candidate=brief.job.task.candidate,
        verdict=decision.verdict,
        findings=tuple(places.finding(*remark) for remark in decision.remarks),
        summary=decision.summary,
        retryable=decision.retryable,
        failure=decision.failure,
        sources=places.files(),
    )


def _own_failure(error: Exception) -> Evidence:
    notes = tuple(traceback.format_exc().splitlines()[-_TRACEBACK_LINES:-1])
    may_pass = isinstance(error, MemoryError | OSError) or "out of memory" in str(error)
    return Evidence(
        rules.MACHINE_FAULT, f"kprobe failed: {type(error).__name__}: {error}", notes=notes, may_pass=may_pass
    )


def _with_trial(result: Result, trial: Trial) -> Result:
    libraries = [Path(path) for path in trial.subject.libraries if Path(path).is_file()]
    accepted = is_accepted(result.verdict)
    return replace(
        result,
        provenance=trial.provenance,
        timing=trial.speed.timing if accepted else None,
        profile=trial.speed.profile if accepted else None,
        output=trial.subject.output(),
        libraries={file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in libraries},
    )
