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
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
from copies import ROOT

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


@main.command()
@click.option("--repeats", default=3)
def emulator(repeats: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        use_empty_cache(scratch, "cpu")
        ours, stock = [], []
        for _ in range(repeats):
            folder = Path(tempfile.mkdtemp(dir=scratch))
            name = f"tanh_{secrets.token_hex(4)}"  # in both halves of the build, so that neither is cached
            for file in TIMED.glob("*.*"):
                text = file.read_text().replace("slow_tanh", name).replace("dawdle", f"{name}_kernel")
                (folder / file.name).write_text(text.replace("1048576", "16384"))
            ours.append(kprobe_seconds(scratch, folder / "kernel.py", "--device", "cpu"))
            began = time.monotonic()
            assert run_stock(scratch, "-c", EMPTY_BUILD)
            stock.append(time.monotonic() - began)
    print(f"best of {repeats}: kprobe {min(ours):.1f} s, stock {min(stock):.1f} s, {min(ours) / min(stock):.0%} of it")


if __name__ == "__main__":
    main()
