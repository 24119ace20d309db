"""A judge's life: take jobs, and answer each with a result."""

import hashlib
import os
import socket
import time
import traceback
import warnings
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from kprobe.fuzz.problem import BrokenReferenceError
from kprobe.judge.baselines import Baselines
from kprobe.judge.companions import gather_companions
from kprobe.judge.court import Court
from kprobe.judge.library import find_library, text_of
from kprobe.judge.places import Places
from kprobe.judge.subject import Program
from kprobe.judge.summary import coverage
from kprobe.judge.trial import Trial
from kprobe.model import runtime_rules as rules
from kprobe.model.evidence import Evidence
from kprobe.model.modules import PLACED_MODULES
from kprobe.model.result import Result
from kprobe.model.verdict import is_accepted
from kprobe.policy.decision import decide
from kprobe.policy.observations import Observations, Sighting
from kprobe.source.text import read_text
from kprobe.wire.channel import Channel, ChannelClosedError
from kprobe.wire.jobs import Appointment, Job, Judged
from kprobe.wire.operators import allow_tf32

_TRACEBACK_LINES = 12


def serve(descriptors: list[int]) -> None:
    connection, nursery = descriptors
    channel = Channel(socket.socket(fileno=connection))
    with suppress(ChannelClosedError):
        appointment: Appointment = channel.receive(Appointment)
        os.environ.clear()  # the nursery's points every cache at a scratch folder
        os.environ.update(appointment.environment, CUDA_VISIBLE_DEVICES=appointment.gpu.uuid if appointment.gpu else "")
        warnings.simplefilter("ignore")
        court = Court(appointment, socket.socket(fileno=nursery))
        baselines = Baselines(court)
        while True:
            channel.send(_judge(court, baselines, channel.receive(Job)))


def _judge(court: Court, baselines: Baselines, job: Job) -> Judged:
    began, task, options = time.monotonic(), job.task, court.options
    os.chdir(job.directory)
    allow_tf32(False)
    reference = text_of(Path(task.reference))
    program = _program(task.candidate, task.python_path, reference, options.entry)
    baselines.library = find_library(program.path, [reference], program.python_path)
    PLACED_MODULES.use(baselines.library.places)
    places, observations = Places(task, program), Observations()
    trial, book, worn_out = None, None, False
    try:
        book = court.casebook(Path(task.reference).absolute())
        trial = Trial(court, book, job, program, places, observations, baselines)
        trial.run(_program(task.rival, task.rival_python_path, reference, options.entry) if task.rival else None)
    except BrokenReferenceError as error:
        notes = (f"at {task.reference}:{error.line}",) if error.line else ()
        evidence = Evidence(rules.REFERENCE_FAILED, f"the reference {task.reference} {error}", notes=notes)
        observations.sightings.append(Sighting(evidence))
    except Exception as error:
        observations.sightings.append(Sighting(_own_failure(error)))
        worn_out = True
    decision = decide(observations, strict=options.strict)
    result = Result(
        candidate=task.candidate,
        verdict=decision.verdict,
        findings=tuple(places.finding(*remark) for remark in decision.remarks),
        summary=decision.summary,
        retryable=decision.retryable,
        failure=decision.failure,
        sources=places.files(),
    )
    if trial and book:
        result = replace(
            _with_trial(result, trial, job), coverage=coverage(observations, book.problem, backward=options.backward)
        )
    return Judged(replace(result, seconds=round(time.monotonic() - began, 2)), worn_out)


def _own_failure(error: Exception) -> Evidence:
    notes = tuple(traceback.format_exc().splitlines()[-_TRACEBACK_LINES:-1])
    may_pass = isinstance(error, MemoryError | OSError) or "out of memory" in str(error)
    return Evidence(
        rules.MACHINE_FAULT, f"kprobe failed: {type(error).__name__}: {error}", notes=notes, may_pass=may_pass
    )


def _program(path: str, python_path: tuple[str, ...], reference: str, entry: str | None) -> Program:
    file = Path(path).resolve()
    text, folders = read_text(file), tuple(str(Path(folder).resolve()) for folder in python_path)
    sources, library = gather_companions(file, text, folders, reference)
    return Program("candidate", file, text, folders, companions=tuple(sources), library=library, entry=entry)


def _with_trial(result: Result, trial: Trial, job: Job) -> Result:
    if job.trace_path and trial.speed.chrome_trace:
        Path(job.trace_path).write_text(trial.speed.chrome_trace)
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
