"""Run NVIDIA's profilers on one call, and fold ncu's main counters into a profile."""

import csv
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from kprobe.model.errors import KprobeError
from kprobe.model.options import Options, Task
from kprobe.model.timing import Profile

Counters = dict[str, float]

_COUNTERS = {
    "gpu__time_duration.sum": ("duration, µs", 1e-3),
    "dram__throughput.avg.pct_of_peak_sustained_elapsed": ("memory throughput, % of peak", 1),
    "sm__throughput.avg.pct_of_peak_sustained_elapsed": ("compute throughput, % of peak", 1),
    "sm__warps_active.avg.pct_of_peak_sustained_active": ("achieved occupancy, %", 1),
    "lts__t_sector_hit_rate.pct": ("L2 hit rate, %", 1),
}


def require(program: str) -> str:
    if found := shutil.which(program):
        return found
    raise KprobeError(f"--{program} needs NVIDIA's `{program}` on PATH.")


def run_ncu(task: Task, options: Options) -> list[Counters]:
    """One entry for each kernel of the call, in the order of their launches. The GPU's clocks are left alone."""
    settings = ["--clock-control", "none", "--cache-control", "all" if options.cold_cache else "none"]
    output = ["--csv", "--page", "raw", "--print-units", "base", "--metrics", ",".join(_COUNTERS)]
    return list(
        read_counters(_wrap([require("ncu"), "--profile-from-start", "off", *settings, *output], task, options))
    )


def run_nsys(task: Task, options: Options, report: Path) -> None:
    # By default nsys ends the program with a signal when the capture stops, and waits for all that it ever started.
    capture = ["--capture-range=cudaProfilerApi", "--capture-range-end=stop", "--wait=primary"]
    traced = ["--trace=cuda,nvtx", "--sample=none", "--cpuctxsw=none"]
    output = ["--force-overwrite=true", f"--output={str(report).replace('%', '%%')}"]
    report.unlink(missing_ok=True)
    printed = _wrap([require("nsys"), "profile", *capture, *traced, *output], task, options)
    if not report.exists():
        raise KprobeError(f"nsys wrote no {report.name}: {_cause(printed)}")


def read_counters(output: str) -> Iterator[Counters]:
    lines = output.splitlines()
    header = next((number for number, line in enumerate(lines) if line.startswith('"ID",')), len(lines))
    for row in csv.DictReader(lines[header:]):
        if row["ID"].isdecimal():  # the first row holds the units
            values = {name: (row.get(name) or "").replace(",", "") for name in _COUNTERS}
            yield {
                label: round(float(values[name]) * scale, 2)
                for name, (label, scale) in _COUNTERS.items()
                if values[name].replace(".", "", 1).isdecimal()
            }


def with_counters(profile: Profile, counters: list[Counters]) -> Profile:
    ranges = [each for each in profile.ranges if each.side == "candidate"]
    kernels = sorted((a for each in ranges for a in each.activities if a.kind == "kernel"), key=lambda a: a.start)
    if len(kernels) != len(counters):
        raise KprobeError(f"ncu saw {len(counters)} kernels where kprobe saw {len(kernels)}, so they cannot be paired.")
    found = {id(kernel): replace(kernel, counters=each) for kernel, each in zip(kernels, counters, strict=True)}
    updated = (replace(each, activities=tuple(found.get(id(a), a) for a in each.activities)) for each in profile.ranges)
    return replace(profile, ranges=tuple(updated))


def _wrap(profiler: list[str], task: Task, options: Options) -> str:
    call = [sys.executable, "-m", "kprobe.nursery.solo", task.candidate, task.reference]
    command, name = [*profiler, *call, msgspec.json.encode(options).decode()], Path(profiler[0]).name
    # A file, since a profiler's helper process can outlive it, and would hold a pipe open.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
        try:
            status = process.wait(options.deadline)
        except subprocess.TimeoutExpired:
            raise KprobeError(f"{name} did not finish in {options.deadline:g} s.") from None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        log.seek(0)
        printed = log.read()
    if status:
        raise KprobeError(f"{name} failed with status {status}: {_cause(printed)}")
    return printed


def _cause(printed: str) -> str:
    lines = [line.strip() for line in printed.strip().splitlines()] or ["it printed nothing"]
    return next((line for line in lines if "ERR_" in line or "error" in line.lower()), lines[-1])
