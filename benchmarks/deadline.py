"""Hard candidates under a deadline: how many get a verdict, and how long the slowest takes.

Each CANDIDATE lies beside its reference.py. Time spent waiting for another job's turn on the GPU does not count.
"""

import collections
import time
from pathlib import Path

import click

from kprobe.batch import JudgePool
from kprobe.model.options import Options, Task


@click.command(help=__doc__)
@click.argument("candidates", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--deadline", default=180.0)
@click.option("--jobs", default=8)
def main(candidates: tuple[Path, ...], deadline: float, jobs: int) -> None:
    tasks = [Task(str(each), str(each.with_name("reference.py"))) for each in candidates]
    verdicts, slowest, began = collections.Counter[str](), 0.0, time.monotonic()
    with JudgePool(Options(device="cuda", deadline=deadline, jobs=jobs)) as pool:
        for _, result in pool.judge(tasks):
            own = sum(result.phases.values()) or result.seconds
            times = f"{own:.0f} s ({result.seconds:.0f} s with waits)"
            print(f"{result.candidate}: {result.verdict} in {times}: {result.summary}", flush=True)
            verdicts[result.verdict] += 1
            slowest = max(slowest, own)
    print(f"{len(tasks) - verdicts['inconclusive']} of {len(tasks)} decided: {dict(verdicts)}")
    print(f"the slowest took {slowest:.0f} s, and all {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
