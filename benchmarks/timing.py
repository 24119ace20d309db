"""Whether kprobe's timings can be trusted. Needs a GPU, and `agreement` needs Triton and ncu too.

python benchmarks/timing.py agreement    against triton.testing.do_bench and ncu
python benchmarks/timing.py gate         false alarms, and planted slow-downs caught
"""

import collections
import ctypes
import runpy
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
from copies import ROOT, with_constants

from kprobe.batch import Session
from kprobe.gate.speed import against_rival
from kprobe.model.options import Options, Task
from kprobe.timing import nsight

TIMED = ROOT / "benchmarks" / "timed"
# Steps and elements: bound by arithmetic, and then by memory.
KERNELS = ((1600, 1 << 20), (6000, 1 << 20), (30_000, 1 << 20), (0, 1 << 24), (0, 1 << 26))
GATED_STEPS = 3000


def timed_task(folder: Path, steps: int, size: int = 1 << 20) -> Task:
    candidate = with_constants(TIMED / "kernel.py", folder, steps=steps)
    return Task(candidate, with_constants(TIMED / "reference.py", folder, size=size))


def do_bench_times(tasks: list[Task]) -> list[float]:
    import torch
    from triton.testing import do_bench

    from kprobe.build import Builder
    from kprobe.worker import extensions

    builder = Builder("cuda")
    ctypes.CDLL(str(builder.runtime_library()), ctypes.RTLD_GLOBAL)
    extensions.intercept(builder.build, lambda _: None)

    def microseconds(task: Task) -> float:
        model = runpy.run_path(task.candidate)["ModelNew"]()
        with torch.device("cuda"):
            inputs = runpy.run_path(task.reference)["get_inputs"]()
        return 1e3 * do_bench(lambda: model(*inputs), return_mode="median")

    return [microseconds(task) for task in tasks]


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
def agreement() -> None:
    options = Options(device="cuda", fuzz=1)
    with tempfile.TemporaryDirectory() as scratch:
        tasks = [timed_task(Path(scratch, str(number)), *kernel) for number, kernel in enumerate(KERNELS)]
        with Session(options) as session, ThreadPoolExecutor() as pool:
            results = list(pool.map(session.judge_one, tasks))
        by_triton = do_bench_times(tasks)
        by_ncu = [nsight.run_ncu(task, options)[0]["duration, µs"] for task in tasks]
    print("steps, elements | kprobe, µs | do_bench | ncu | the kernel in kprobe's profile, against ncu")
    for kernel, result, triton, ncu in zip(KERNELS, results, by_triton, by_ncu, strict=True):
        assert result.timing and result.profile, result.summary
        own = result.timing.sides["candidate"].device.median
        ranges = (each for each in result.profile.ranges if each.side == "candidate")
        traced = sum(each.duration for span in ranges for each in span.activities if each.kind == "kernel")
        print(
            f"{kernel} | {own:.1f} | {triton:.1f} ({own / triton - 1:+.1%}) | {ncu:.1f} ({own / ncu - 1:+.1%})"
            f" | {traced:.1f} ({traced / ncu - 1:+.1%})"
        )


@main.command()
@click.option("--comparisons", default=100, help="Of each kind. Every one has new workers, as a gate's would.")
@click.option("--jobs", type=int)
def gate(comparisons: int, jobs: int | None) -> None:
    with tempfile.TemporaryDirectory() as scratch, Session(Options(device="cuda", fuzz=1, jobs=jobs)) as session:
        base = timed_task(Path(scratch, "base"), GATED_STEPS)
        slower = timed_task(Path(scratch, "slower"), GATED_STEPS * 11 // 10)
        for name, head in (("with itself", base), ("with 10% more steps", slower)):
            tasks = [Task(head.candidate, base.reference, rival=base.candidate)] * comparisons
            speeds = [against_rival(result, 0.05) for _, result in session.judge(tasks)]
            answers = collections.Counter(speed.answer if speed else "not timed" for speed in speeds)
            ratios = [speed.ratio.median for speed in speeds if speed]
            spread = f"ratios {min(ratios):.3f} to {max(ratios):.3f}, median {statistics.median(ratios):.3f}"
            print(f"{name}: {dict(answers)}; {spread}", flush=True)


if __name__ == "__main__":
    main()
