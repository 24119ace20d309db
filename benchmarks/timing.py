"""Whether kprobe's timings can be trusted. Needs a GPU, and `agreement` needs Triton and ncu too.

python benchmarks/timing.py agreement    against triton.testing.do_bench and ncu
python benchmarks/timing.py pinning      what a kernel gains by pinning its input in the L2 cache
python benchmarks/timing.py gate         false alarms, and planted slow-downs caught
"""

import collections
import functools
import random
import runpy
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click
import torch
from copies import ROOT, with_constants
from unconfined import use_kprobe

from kprobe.batch import JudgePool
from kprobe.batch.fork_server import ForkServer
from kprobe.build import Builder
from kprobe.formats import read_problem
from kprobe.judge.checks.rotation import Rotation
from kprobe.judge.checks.stopwatch import Stopwatch, TimedSide
from kprobe.judge.remote_model import RemoteModel
from kprobe.judge.resources import JudgeResources
from kprobe.judge.runner import Runner
from kprobe.judge.services import DirectServices
from kprobe.model.options import Options, Task
from kprobe.model.problem import Submission
from kprobe.model.result import Result
from kprobe.timing import nsight
from kprobe.timing.nvml import read_conditions, visible_gpus
from kprobe.timing.statistics import ratio, slowdown
from kprobe.wire.jobs import JudgeConfig
from kprobe.wire.own_time import OwnTime

TIMED = ROOT / "benchmarks" / "timed"
# Steps and elements: bound by arithmetic, and then by memory.
KERNELS = ((1600, 1 << 20), (30_000, 1 << 20), (0, 1 << 24), (0, 1 << 26))
GATED_STEPS, GATED_SIZE = 12_000, 1 << 18
PINNED_SIZE = 1 << 22
NCU_CALLS = 5


def timed_task(folder: Path, steps: int, size: int = 1 << 20, pinned: int = 0) -> Task:
    candidate = with_constants(TIMED / "kernel.py", folder, steps=steps, pinned=pinned)
    return Task(candidate, with_constants(TIMED / "reference.py", folder, size=size))


def calls_in_this_process(tasks: list[Task]) -> Iterator[Callable[[], object]]:
    use_kprobe(Builder("cuda"))
    for task in tasks:
        model = runpy.run_path(task.candidate)["ModelNew"]()
        with torch.device("cuda"):
            inputs = runpy.run_path(task.reference)["get_inputs"]()
        yield functools.partial(model, *inputs)


def do_bench_times(tasks: list[Task]) -> list[float]:
    from triton.testing import do_bench

    gpu, times = visible_gpus()[0], []
    for call in calls_in_this_process(tasks):
        times.append(1e3 * do_bench(call, return_mode="median"))
        # do_bench never pauses between calls, so it meets a power limit that kprobe's calls stay under.
        if (after := read_conditions(gpu, cold_cache=True, tf32=False)).spoilers:
            print(f"do_bench's {times[-1]:.1f} µs, at {after.sm_clock_mhz} MHz:", *after.spoilers)
    return times


def ncu_times(folder: str, cache_control: str) -> list[float]:
    """ncu's own flush leaves the cache clean, where kprobe's and do_bench's leave it to be written back."""
    settings = ["--clock-control", "none", "--cache-control", cache_control, "--kernel-name", "dawdle"]
    output = ["--csv", "--page", "raw", "--print-units", "base", "--metrics", "gpu__time_duration.sum"]
    command = [nsight.require("ncu"), *settings, *output, sys.executable, __file__, "flush-and-call", folder]
    times = [each["duration, µs"] for each in nsight.read_counters(subprocess.check_output(command, text=True))]
    return [statistics.median(times[start : start + NCU_CALLS]) for start in range(0, len(times), NCU_CALLS)]


def agreement_tasks(folder: str) -> list[Task]:
    return [timed_task(Path(folder, str(number)), *kernel) for number, kernel in enumerate(KERNELS)]


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command(hidden=True)
@click.argument("folder")
def flush_and_call(folder: str) -> None:
    flush = torch.empty(64 << 20, dtype=torch.int32, device="cuda")
    for call in calls_in_this_process(agreement_tasks(folder)):
        for _ in range(NCU_CALLS):
            flush.zero_()
            call()
    torch.cuda.synchronize()


@main.command()
def agreement() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        tasks = agreement_tasks(scratch)
        with JudgePool(Options(device="cuda", fuzz=1)) as session, ThreadPoolExecutor() as pool:
            results = list(pool.map(session.judge_one, tasks))
        print_agreement(results, do_bench_times(tasks), ncu_times(scratch, "all"), ncu_times(scratch, "none"))


def print_agreement(results: list[Result], *timers: list[float]) -> None:
    print("steps, elements | kprobe, µs | do_bench | ncu, its own flush | ncu, the same flush | kprobe's profile")
    for kernel, result, *times in zip(KERNELS, results, *timers, strict=True):
        assert result.timing and result.profile, result.summary
        own = result.timing.sides["candidate"].device.median
        ranges = (each for each in result.profile.ranges if each.side == "candidate")
        traced = sum(each.duration for span in ranges for each in span.activities if each.kind == "kernel")
        others = (f"{other:.1f} ({own / other - 1:+.1%})" for other in times)
        print(kernel, f"{own:.1f}", *others, f"{traced:.1f}", *result.timing.conditions.spoilers, sep=" | ")


@main.command()
def pinning() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        tasks = [timed_task(Path(scratch, str(pinned)), 0, PINNED_SIZE, pinned) for pinned in (0, 1)]
        with JudgePool(Options(device="cuda", fuzz=1, lint=False)) as session, ThreadPoolExecutor() as pool:
            results = list(pool.map(session.judge_one, tasks))
        for name, result, triton in zip(("plain", "pinned"), results, do_bench_times(tasks), strict=True):
            assert result.timing, result.summary
            print(f"{name}: kprobe {result.timing.sides['candidate'].device.median:.1f} µs, do_bench {triton:.1f} µs")


@main.command()
@click.option("--comparisons", default=100, help="Of each kind.")
@click.option("--workers", default=5, help="For each kernel. Every comparison draws its own at random.")
def gate(comparisons: int, workers: int) -> None:
    """The gate's own rounds and decision, without the checks that come before them."""
    with tempfile.TemporaryDirectory() as scratch, open_resources(Path(scratch)) as resources, ExitStack() as stack:
        base = timed_task(Path(scratch, "base"), GATED_STEPS, GATED_SIZE)
        slower = timed_task(Path(scratch, "slower"), GATED_STEPS * 11 // 10, GATED_SIZE)
        (case_source,) = resources.case_sources(read_problem(Path(base.reference)))
        rotation = Rotation(case_source, {})
        case_source.model_spec({})

        def ready(path: str) -> RemoteModel:
            file = Path(path)
            program = Submission(file, file.read_text(), companions=(file.with_name("kernel.cu"),))
            runner = stack.enter_context(RemoteModel(resources, case_source, program, "cuda"))
            for slot, instance in enumerate(rotation.pool):
                runner.load(instance, slot)
            return runner

        with ThreadPoolExecutor(2 * workers) as pool:
            runners = list(pool.map(ready, [base.candidate, slower.candidate] * workers))
        found: dict[str, list[tuple[str, float]]] = {"with itself": [], "with 10% more steps": []}
        for number in range(1, comparisons + 1):
            # A twin of the base takes the place of PyTorch's side, so that one set of rounds gives both comparisons.
            old, twin = map(TimedSide, random.sample(runners[::2], 2))
            slow = TimedSide(random.choice(runners[1::2]))
            stopwatch = Stopwatch(
                Runner(slow.model), rotation, {"candidate": slow, "rival": old, "eager": twin}, checks=1
            )
            stopwatch.warm_up()
            stopwatch.run_rounds()
            for outcomes, new in zip(found.values(), (twin, slow), strict=True):
                outcomes.append(
                    (
                        slowdown(new.samples.device, old.samples.device, limit=0.05),
                        ratio(new.samples.device, old.samples.device).median,
                    )
                )
            for name, outcomes in found.items() if number % 25 == 0 or number == comparisons else ():
                answers, ratios = zip(*outcomes, strict=True)
                spread = (
                    f"ratios {min(ratios):.3f} to {max(ratios):.3f} of {statistics.median(old.samples.device):.0f} µs"
                )
                print(f"{name}: {dict(collections.Counter(answers))}; {spread}", flush=True)


@contextmanager
def open_resources(scratch: Path) -> Iterator[JudgeResources]:
    fork_server = ForkServer(scratch, {})
    config = JudgeConfig(Options(device="cuda"), "cuda", visible_gpus()[0], 8 << 30, {}, str(scratch))
    resources = JudgeResources(config, DirectServices(config, fork_server.requests), scratch, OwnTime())
    resources.lock = None  # nothing else runs, and the lock is not made for threads
    Builder("cuda").prepare()
    try:
        yield resources
    finally:
        fork_server.close()


if __name__ == "__main__":
    main()
