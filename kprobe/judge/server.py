"""A judge's life: take jobs, and answer each with a result."""

import os
import socket
import warnings
from contextlib import suppress
from pathlib import Path

import platformdirs
from msgspec.structs import replace

from kprobe.judge.baselines import Baselines
from kprobe.judge.brief import draw_up
from kprobe.judge.confined import ConfinedJudge
from kprobe.judge.court import Court
from kprobe.judge.hearing import hear
from kprobe.judge.office import OwnOffice
from kprobe.wire.channel import Channel, ChannelClosedError
from kprobe.wire.jobs import Appointment, Job
from kprobe.wire.own_time import OwnTime


def serve(descriptors: list[int]) -> None:
    connection, nursery, shared_clock = descriptors
    channel = Channel(socket.socket(fileno=connection))
    with suppress(ChannelClosedError):
        appointment: Appointment = channel.receive(Appointment)
        os.environ.clear()  # the nursery's points every cache at a scratch folder
        os.environ.update(appointment.environment, CUDA_VISIBLE_DEVICES=appointment.gpu.uuid if appointment.gpu else "")
        warnings.simplefilter("ignore")
        office, locks = OwnOffice(appointment, socket.socket(fileno=nursery)), platformdirs.user_state_path("kprobe")
        clock = OwnTime(shared_clock)
        court, confined = Court(appointment, office, locks, clock), ConfinedJudge(appointment, office, locks, clock)
        baselines = Baselines(court)
        while True:
            job: Job = channel.receive(Job)
            os.chdir(job.directory)
            brief = draw_up(job, appointment.options.entry)
            if job.task.trusts_reference:
                confined.close()
                judged = hear(court, baselines, brief)
            else:
                judged = confined.hear(brief)
            if job.trace_path and judged.trace:
                Path(job.trace_path).write_text(judged.trace)
            channel.send(replace(judged, trace=None))
