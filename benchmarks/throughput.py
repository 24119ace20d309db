"""Verdicts for a GPU-hour at KernelBench's present sizes, timing included, and where the GPU's time goes.

Each problem in present_sizes/ gets that many different candidates, of which every fourth is wrong.
"""

import collections
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
from copies import ROOT, with_constants

PROBLEMS = ROOT / "benchmarks" / "present_sizes"
_WRONG_EVERY = 4


def write_candidates(folder: Path, count: int) -> dict[str, bool]:
    """Whether each is right."""
    found = {}
    for problem in sorted(each for each in PROBLEMS.iterdir() if (each / "kernel.py").is_file()):
        for number in range(count):
            is_right = number % _WRONG_EVERY != _WRONG_EVERY - 1
            constants = {"THREADS": 128 << number % 3, "EXCESS_PERCENT": 0 if is_right else 1 + number}
            copy = Path(with_constants(problem / "kernel.py", folder / problem.name, **constants))
            # Another name in the source, so that no build is in the cache.
            text = copy.read_text().replace("GAIN", f"GAIN_{time.time_ns()}").replace("gain", f"gain_{number}")
            (candidate := copy.rename(copy.with_stem(f"kernel_{number}"))).write_text(text)
            found[str(candidate)] = is_right
        shutil.copy(problem / "reference.py", folder / problem.name)
    return found


def verdicts_an_hour(tree: Path, count: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        candidates = write_candidates(Path(scratch), count)
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tree), os.environ.get("PYTHONPATH", "")])}
        preparing = "from kprobe.build import Builder; Builder('cuda').prepare(); Builder('cpu').prepare()"
        subprocess.run([sys.executable, "-c", preparing], env=environment, cwd=scratch, check=True)
        command = [sys.executable, "-m", "kprobe", "run", *candidates, "--device", "cuda", "--output-format", "json"]
        began = time.monotonic()
        done = subprocess.run(command, env=environment, cwd=scratch, stdout=subprocess.PIPE, text=True, check=False)
        seconds = time.monotonic() - began
        results = json.loads(done.stdout)["results"]
        for result in results:
            if (result["verdict"] in ("pass", "fragile")) != candidates[str(Path(scratch, result["candidate"]))]:
                print(f"unexpected: {result['candidate']} is {result['verdict']}: {result['summary']}")
    print(f"{tree}: {len(results)} verdicts in {seconds:.0f} s, or {3600 * len(results) / seconds:,.0f} an hour")
    print_profile(results)
    return 3600 * len(results) / seconds


def print_profile(results: list[dict]) -> None:
    """In seconds for one verdict."""
    tables: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for result in results:
        tables["a judge's own time"].update(result.get("phases", {}))
        for how, phases in result.get("gpu_phases", {}).items():
            tables[f"the GPU: {how}"].update(phases)
            tables[f"the GPU: {how}, by problem"][Path(result["candidate"]).parent.name] += sum(phases.values())
    for title, table in tables.items():
        parts = (f"{name} {total / len(results):.2f}" for name, total in table.most_common(8) if total)
        print(f"  {title}: {table.total() / len(results):.2f} s ({', '.join(parts)})")


@click.command(help=__doc__)
@click.option("--candidates", default=16, help="For each problem.")
@click.option("--against", type=click.Path(exists=True, path_type=Path), help="A checkout of another commit.")
@click.option("--candidates-against", default=16, help="For each problem, on that commit.")
def main(candidates: int, against: Path | None, candidates_against: int) -> None:
    ours = verdicts_an_hour(ROOT, candidates)
    if against:
        print(f"{ours / verdicts_an_hour(against.absolute(), candidates_against):.2f} times as many")


if __name__ == "__main__":
    main()
