"""From one resolved job to its result."""

import hashlib
import os
import time
import traceback
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from kprobe.fuzz.case_generator import BrokenReferenceError
from kprobe.judge.baselines import Baselines
from kprobe.judge.pipeline import Pipeline
from kprobe.judge.places import Places
from kprobe.judge.resolved_job import ResolvedJob
from kprobe.judge.resources import JudgeResources
from kprobe.judge.summary import coverage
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


def judge_job(resources: JudgeResources, baselines: Baselines, resolved: ResolvedJob) -> Judged:
    began, job, task, options = time.monotonic(), resolved.job, resolved.job.task, resources.options
    with suppress(OSError):  # a confined judge may not see it, and needs it only to shorten paths
        os.chdir(job.directory)
    allow_tf32(False)
    baselines.library = resolved.library
    PLACED_MODULES.use(resolved.library.places)
    places, observations = Places(task, resolved.program), Observations()
    pipeline, case_source, worn_out = None, None, False
    try:
        case_source = resources.case_source(resolved.reference, resolved.helpers)
        pipeline = Pipeline(resources, case_source, job, resolved.program, places, observations, baselines)
        pipeline.run(resolved.rival)
    except BrokenReferenceError as error:
        notes = (f"at {task.reference}:{error.line}",) if error.line else ()
        evidence = Evidence(rules.REFERENCE_FAILED, f"the reference {task.reference} {error}", notes=notes)
        observations.sightings.append(Sighting(evidence))
    except Exception as error:
        observations.sightings.append(Sighting(_own_failure(error)))
        worn_out = True
    result = _decided(resolved, places, observations, strict=options.strict)
    if pipeline and case_source:
        result = replace(
            _with_pipeline(result, pipeline),
            coverage=coverage(observations, case_source.problem, backward=options.backward),
        )
    trace = pipeline.speed.chrome_trace if pipeline and job.trace_path else None
    return Judged(replace(result, seconds=round(time.monotonic() - began, 2)), worn_out, trace)


def unjudged(resolved: ResolvedJob, reason: str) -> Result:
    observations = Observations()
    observations.sightings.append(Sighting(Evidence(rules.MACHINE_FAULT, reason, may_pass=True)))
    return _decided(resolved, Places(resolved.job.task, resolved.program), observations, strict=False)


def _decided(resolved: ResolvedJob, places: Places, observations: Observations, *, strict: bool) -> Result:
    decision = decide(observations, strict=strict)
    return Result(
        candidate=resolved.job.task.candidate,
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


def _with_pipeline(result: Result, pipeline: Pipeline) -> Result:
    libraries = [Path(path) for path in pipeline.runner.libraries if Path(path).is_file()]
    accepted = is_accepted(result.verdict)
    return replace(
        result,
        provenance=pipeline.provenance,
        timing=pipeline.speed.timing if accepted else None,
        profile=pipeline.speed.profile if accepted else None,
        output=pipeline.runner.output(),
        libraries={file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in libraries},
    )
