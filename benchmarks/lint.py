"""The static checker's speed: over a folder on one core and on all, from a cold process, and as a file grows.

python benchmarks/lint.py FOLDER    every candidate.py under it, each beside its reference.py
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import click
from copies import ROOT

from kprobe.lint import lint_text

KPROBE = Path(sys.executable).with_name("kprobe")


def seconds(command: list[object], cores: set[int]) -> float:
    began = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)), capture_output=True, check=False, preexec_fn=lambda: os.sched_setaffinity(0, cores)
    )
    assert done.returncode < 2, done.stderr
    return time.perf_counter() - began


def seconds_for_copies(count: int) -> float:
    kernel = (ROOT / "benchmarks/build_kernel.cu").read_text().replace("FACTOR", "2")
    text = "".join(kernel.replace("ENTRY", f"run{n}").replace("scale_kernel", f"kernel{n}") for n in range(count))
    began = time.perf_counter()
    findings = lint_text(text, "kernels.cu")
    assert not [finding for finding in findings if finding.severity == "error"], findings[0]
    return time.perf_counter() - began


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
def main(folder: Path) -> None:
    files = sorted(folder.rglob("candidate.py"), key=lambda file: file.stat().st_size)
    cores = os.sched_getaffinity(0)
    one, everything = (
        seconds([KPROBE, "lint", "--output-format", "json", *files], each) for each in ({min(cores)}, cores)
    )
    print(f"{len(files) / one:.0f} files a second on one core, and {one / everything:.1f} times that on {len(cores)}")
    cold, bare = (
        statistics.median(seconds(command, cores) for _ in range(15))
        for command in ([KPROBE, "lint", files[len(files) // 2]], [sys.executable, "-c", "pass"])
    )
    print(f"the median file from a cold process: {cold:.3f} s, where Python alone takes {bare:.3f} s")
    small, large = (min(seconds_for_copies(count) for _ in range(3)) for count in (200, 2000))
    print(f"ten times the source takes {large / small:.1f} times as long")


if __name__ == "__main__":
    main()
