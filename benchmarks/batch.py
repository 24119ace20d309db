"""Whole runs of kprobe against the stock way, with no candidate's build cached on either side.

python benchmarks/batch.py gpu CANDIDATE...    each beside its reference.py; they run unconfined on the stock side
python benchmarks/batch.py emulator            one small new kernel, against a stock build of an empty function
"""

import collections
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
from copies import ROOT

from kprobe.api import Session
from kprobe.build import Builder

TIMED = ROOT / "benchmarks" / "timed"
EMPTY_BUILD = "from torch.utils.cpp_extension import load_inline; load_inline('empty', 'void f() {}', functions='f')"


def use_empty_cache(scratch: str, *builders: str) -> None:
    os.environ["KPROBE_CACHE_DIR"] = str(Path(scratch, "cache"))
    began = time.monotonic()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda device: Builder(device).prepare(), builders))
    print(f"one-time set-up: {time.monotonic() - began:.0f} s", flush=True)


def kprobe_seconds(scratch: str, *arguments: object) -> float:
    command = [sys.executable, "-m", "kprobe", "run", "--fuzz", "100", "--out", scratch, "--output-format", "json"]
    began = time.monotonic()
    done = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True, check=False)
    seconds = time.monotonic() - began
    verdicts = collections.Counter(result["verdict"] for result in json.loads(done.stdout)["results"])
    print(f"kprobe: {seconds:.1f} s, {dict(verdicts)}", flush=True)
    return seconds


def run_stock(scratch: str, *arguments: object) -> bool:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # for ninja
    environment = os.environ | {"TORCH_EXTENSIONS_DIR": tempfile.mkdtemp(dir=scratch), "PATH": path}
    done = subprocess.run([sys.executable, *map(str, arguments)], env=environment, capture_output=True, check=False)
    return done.returncode == 0


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("candidates", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--jobs", default=os.cpu_count())
def gpu(candidates: tuple[Path, ...], jobs: int) -> None:
    judge = ROOT / "benchmarks" / "stock_judge.py"
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(jobs) as pool:
        use_empty_cache(scratch, "cuda", "cpu")
        ours = kprobe_seconds(scratch, *candidates, "--device", "cuda", "--jobs", jobs)
        began = time.monotonic()
        accepted = sum(
            pool.map(lambda path: run_stock(scratch, judge, path, path.with_name("reference.py")), candidates)
        )
        stock = time.monotonic() - began
    print(f"stock: {stock:.1f} s, {accepted} of {len(candidates)} accepted; kprobe is {stock / ours:.1f} times faster")


def new_kernel(scratch: str) -> Path:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    name = f"tanh_{secrets.token_hex(4)}"  # in both halves of the build, so that neither is cached
    for file in TIMED.glob("*.*"):
        text = file.read_text().replace("slow_tanh", name).replace("dawdle", f"{name}_kernel")
        (folder / file.name).write_text(text.replace("1048576", "16384"))
    return folder / "kernel.py"


def seconds_of(work: Callable[..., object], *arguments: object) -> float:
    began = time.monotonic()
    assert work(*arguments)
    return time.monotonic() - began


@main.command()
@click.option("--repeats", default=3)
def emulator(repeats: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        use_empty_cache(scratch, "cpu")
        with Session(device="cpu", fuzz=100, jobs=1) as session:
            reference = new_kernel(scratch).with_name("reference.py")
            session.run(reference.with_name("kernel.py"), reference)
            cold, warm, stock = [], [], []
            for _ in range(repeats):
                cold.append(kprobe_seconds(scratch, new_kernel(scratch), "--device", "cpu"))
                warm.append(seconds_of(session.run, new_kernel(scratch), reference))
                stock.append(seconds_of(run_stock, scratch, "-c", EMPTY_BUILD))
    print(f"best of {repeats}: stock {min(stock):.1f} s")
    for name, times in (("a new process", cold), ("a warm session", warm)):
        print(f"kprobe in {name}: {min(times):.2f} s, {min(times) / min(stock):.1%} of that")


if __name__ == "__main__":
    main()
