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
from kprobe.judge.companions import find_companions
from kprobe.judge.court import Court
from kprobe.judge.evidence import Evidence
from kprobe.judge.places import Places
from kprobe.judge.record import Record
from kprobe.judge.subject import Program
from kprobe.judge.trial import Trial
from kprobe.model import runtime_rules as rules
from kprobe.model.result import Result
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
    began, task = time.monotonic(), job.task
    os.chdir(job.directory)
    allow_tf32(False)
    program = _program(task.candidate, task.python_path)
    places = Places(task, program)
    record = Record(places, strict=court.options.strict)
    result, trial, worn_out = Result(candidate=task.candidate, verdict="pass"), None, False
    try:
        trial = Trial(court, court.casebook(Path(task.reference).absolute()), job, program, places, record, baselines)
        trial.run(_program(task.rival, task.rival_python_path) if task.rival else None)
    except BrokenReferenceError as error:
        place = (f"at {task.reference}:{error.line}",) if error.line else ()
        record.hold(Evidence(rules.REFERENCE_FAILED, f"the reference {task.reference} {error}", notes=place))
    except Exception as error:
        notes = tuple(traceback.format_exc().splitlines()[-_TRACEBACK_LINES:-1])
        record.hold(Evidence(rules.MACHINE_FAULT, f"kprobe failed: {type(error).__name__}: {error}", notes=notes))
        worn_out = True
    if trial:
        result = _with_trial(result, trial, job, accepted=not record.is_decided)
    result = replace(
        result,
        verdict=record.verdict,
        findings=tuple(record.findings),
        summary=record.summary or _what_passed(record),
        retryable=record.rule == rules.MACHINE_FAULT.code,
        failure=record.failure,
        sources=places.files(),
        seconds=round(time.monotonic() - began, 2),
    )
    return Judged(result, worn_out)


def _program(path: str, python_path: tuple[str, ...]) -> Program:
    file = Path(path).resolve()
    text, folders = read_text(file), tuple(str(Path(folder).resolve()) for folder in python_path)
    return Program("candidate", file, text, folders, companions=tuple(find_companions(file, text)))


def _with_trial(result: Result, trial: Trial, job: Job, *, accepted: bool) -> Result:
    if job.trace_path and trial.speed.chrome_trace:
        Path(job.trace_path).write_text(trial.speed.chrome_trace)
    libraries = [Path(path) for path in trial.subject.libraries if Path(path).is_file()]
    return replace(
        result,
        coverage=trial.coverage(),
        provenance=trial.provenance,
        timing=trial.speed.timing if accepted else None,
        profile=trial.speed.profile if accepted else None,
        output=trial.subject.output(),
        libraries={file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in libraries},
    )


def _what_passed(record: Record) -> str:
    families = record.families()
    valid, stretch = (sum(each.passed for each in families if each.kind == kind) for kind in ("valid", "stretch"))
    refused = sum(each.refused for each in families)
    declines = f", and declines {refused}" if refused else ""
    smaller = "; the declared size is out of reach" if record.sizes and {} not in record.sizes else ""
    return f"right on {valid} valid and {stretch} stretch cases{declines}{smaller}"
