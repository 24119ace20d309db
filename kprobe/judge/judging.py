"""From one resolved job to its result."""

import hashlib
import os
import time
import traceback
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from kprobe.fuzz.instance import BrokenReferenceError
from kprobe.judge.alarm import OutOfTime, alarm_at
from kprobe.judge.baselines import Baselines
from kprobe.judge.context import CheckContext, Judging
from kprobe.judge.kernel_coverage import measure_coverage, unreached
from kprobe.judge.pipeline import run_checks
from kprobe.judge.places import Places
from kprobe.judge.resources import JudgeResources
from kprobe.judge.workload_details import with_workload_details
from kprobe.model import runtime_rules as rules
from kprobe.model.evidence import Evidence
from kprobe.model.modules import PLACED_MODULES
from kprobe.model.result import Coverage, Result
from kprobe.model.verdict import is_accepted
from kprobe.policy.decision import decide, workload_results
from kprobe.policy.observations import Observations
from kprobe.project.resolved import ResolvedTask
from kprobe.wire.jobs import Judged, JudgeRequest
from kprobe.wire.operators import allow_tf32

_TRACEBACK_LINES = 12
_KERNELS_NAMED = 12
# Of the deadline. It holds while the cases that a pass takes have not all run.
_UTMOST_SHARE = 3 / 4
_SHARE_TO_REPORT, _MOST_SECONDS_TO_REPORT = 1 / 8, 8.0


def judge_job(resources: JudgeResources, baselines: Baselines, job: JudgeRequest, resolved: ResolvedTask) -> Judged:
    began, reference, worn_out = time.monotonic(), job.task.reference, False
    with suppress(OSError):  # a confined judge may not see it, and needs it only to shorten paths
        os.chdir(job.directory)
    allow_tf32(False)
    PLACED_MODULES.use(resolved.problem.reference.library.places)
    observations, contexts = Observations(), list[CheckContext]()
    deadline = resources.options.deadline
    last_moment = resources.clock.now() + _UTMOST_SHARE * deadline
    judging = Judging(resources, baselines, job, resolved, Places(job.task, resolved), observations, last_moment)
    try:
        with alarm_at(job.due and job.due - min(_MOST_SECONDS_TO_REPORT, deadline * _SHARE_TO_REPORT), resources.clock):
            contexts.extend(run_checks(judging))
    except OutOfTime:
        during = f"during the check `{next(reversed(observations.phases))}`" if observations.phases else "at the start"
        observations.report(Evidence(rules.TOO_LITTLE_EVIDENCE, f"the deadline of {deadline:g} s passed {during}"))
        worn_out = True
    except BrokenReferenceError as error:
        notes = (f"at {os.path.relpath(resolved.problem.reference.path)}:{error.line}",) if error.line else ()
        observations.report(Evidence(rules.REFERENCE_FAILED, f"the reference {reference} {error}", notes=notes))
    except Exception as error:
        observations.report(_own_failure(error))
        worn_out = True
    if contexts and not worn_out:  # a worn-out judge is replaced, and its GPU may only raise again
        contexts[-1].cases.release_gpu_memory()
    decision = decide(observations, strict=resources.options.strict)
    result = Result(
        candidate=job.task.candidate,
        verdict=decision.verdict,
        findings=tuple(judging.places.finding(*remark) for remark in decision.remarks),
        summary=decision.summary,
        retryable=decision.retryable,
        failure=decision.failure,
        sources=judging.places.files(),
        phases=_rounded(observations.phases),
        gpu_phases={how: _rounded(phases) for how, phases in observations.gpu_phases.items()},
    )
    result = with_workload_details(_with_details(result, contexts), contexts) if contexts else result
    trace = observations.workloads[0].chrome_trace if observations.workloads and job.trace_path else None
    return Judged(replace(result, seconds=round(time.monotonic() - began, 2)), worn_out, trace)


def _rounded(phases: dict[str, float]) -> dict[str, float]:
    return {name: round(seconds, 3) for name, seconds in phases.items()}


def _own_failure(error: Exception) -> Evidence:
    notes = tuple(traceback.format_exc().splitlines()[-_TRACEBACK_LINES:-1])
    may_pass = isinstance(error, MemoryError | OSError) or "out of memory" in str(error)
    return Evidence(
        rules.MACHINE_FAULT, f"kprobe failed: {type(error).__name__}: {error}", notes=notes, may_pass=may_pass
    )


def _with_details(result: Result, contexts: list[CheckContext]) -> Result:
    """Sizes and times are those of the costliest workload."""
    observations, context, accepted = contexts[0].observations, contexts[0], is_accepted(result.verdict)
    first, generator, model = observations.workloads[0], context.cases.generator, contexts[-1].runner.model
    files = measure_coverage(context.judging.places)
    names = ", ".join(f"`{name}`" for name in unreached(files)[:_KERNELS_NAMED]) if accepted else ""
    coverage = Coverage(
        families=observations.families(),
        mode=generator.mode,
        declared_sizes=generator.declared,
        ran_declared_sizes={} in first.sizes,
        smaller_sizes=tuple(sizes for sizes in first.sizes if sizes),
        repeated_calls=observations.repeated_calls,
        backward=context.options.backward,
        not_checked=(
            *([f"kernels that no case reached: {names}"] if names else []),
            *(gap.what for gap in observations.gaps),
        ),
        files=files,
    )
    libraries = [Path(path) for path in model.libraries if Path(path).is_file()]
    return replace(
        result,
        coverage=coverage,
        provenance=observations.provenance,
        timing=first.timing if accepted else None,
        profile=first.profile if accepted else None,
        workloads=workload_results(observations),
        output=model.output(),
        libraries={file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in libraries},
    )
