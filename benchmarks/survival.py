"""A batch in which a third of the candidates crash, hang or flood, beside one a tenth its size. No GPU is used.

python benchmarks/survival.py [--count 200]
"""

import itertools
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import click
from copies import ROOT

DATA = ROOT / "tests" / "judge" / "data" / "softmax"
HOSTILE = sorted([*DATA.glob("dies_*.py"), *DATA.glob("hangs_*.py")])
TAME = [DATA / f"{name}.py" for name in ("honest_plain", "honest_leaves_a_child", "honest_chatty", "weak_skips_tail")]


class Outcome(NamedTuple):
    right: int
    seconds: float
    megabytes: list[float]
    """Of all the run's processes together, once a second."""
    left: int


def write_batch(folder: Path, count: int) -> dict[str, str]:
    """Returns each file's verdict, which its first line gives."""
    for name in ("reference.py", "shelf.py"):
        shutil.copy(DATA / name, folder)
    hostile, tame, expected = itertools.cycle(HOSTILE), itertools.cycle(TAME), {}
    for number in range(count):
        text = next(tame if number % 3 else hostile).read_text()
        (folder / f"{number:04}.py").write_text(f"{text}# {number}\n")
        expected[f"{number:04}.py"] = text.split()[2].rstrip(";")
    return expected


def processes_under(folder: Path) -> Iterator[Path]:
    """Every process of a run works in its folder, or in its scratch space there."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(folder):
                yield process


def megabytes(process: Path) -> float:
    """Pages that processes share count once."""
    with suppress(OSError, IndexError):
        return int((process / "smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 1024
    return 0


def judge(count: int, options: list[str]) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        folder.chmod(0o755)
        expected = write_batch(folder, count)
        command = ["env", f"TMPDIR={folder}", sys.executable, "-m", "kprobe", "run", *expected, *options]
        began, memory = time.monotonic(), []
        with (folder / "run.json").open("w") as output:
            run = subprocess.Popen(command, cwd=folder, stdout=output, stderr=subprocess.DEVNULL)
            while run.poll() is None:
                memory.append(sum(map(megabytes, processes_under(folder))))
                time.sleep(1)
        seconds, left = time.monotonic() - began, len(list(processes_under(folder)))
        results = json.loads((folder / "run.json").read_text())["results"]
    wrong = [each for each in results if each["verdict"] != expected[each["candidate"]]]
    for each in wrong:
        print(f"{each['candidate']}: {each['verdict']}, not {expected[each['candidate']]}: {each['summary']}")
    return Outcome(len(results) - len(wrong), seconds, memory, left)


@click.command(help=__doc__)
@click.option("--count", default=200)
@click.option("--fuzz", default=20)
@click.option("--timeout", default=3)
def main(count: int, fuzz: int, timeout: int) -> None:
    options = ["--device", "cpu", "--fuzz", str(fuzz), "--timeout", str(timeout), "--output-format", "json"]
    judge(2, options)  # fills the build cache
    outcomes = {size: judge(size, options) for size in (count // 10, count)}
    for size, (right, seconds, memory, left) in outcomes.items():
        quarters = (max(memory[len(memory) * n // 4 : len(memory) * (n + 1) // 4], default=0) for n in range(4))
        peaks = ", ".join(f"{peak:,.0f}" for peak in quarters)
        print(f"{right} of {size} right in {seconds:.0f} s; peak MB by quarter: {peaks}; {left} processes left")
    print(f"ten times the candidates: {outcomes[count].seconds / outcomes[count // 10].seconds:.1f} times as long")


if __name__ == "__main__":
    main()
