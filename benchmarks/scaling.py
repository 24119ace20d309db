"""How each command's time and memory grow with its job, and how soon each stated limit refuses.

    python benchmarks/scaling.py [WORD]

Each job runs at its usual size and at ten times that. Times are CPU times of the command's own process. Growth leaves
out the cost of starting, and about 10 or less is in step with the job. With WORD, only the rows that hold it run.
Exits with 1 if a job grows faster, or if a limit does not refuse under the caps.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kprobe.model.store import RunStore, load_run

ROOT = Path(__file__).parents[1]
STARTER = ROOT / "kprobe/cli/starter"
CANDIDATE, REFERENCE = ((STARTER / f"{name}.py.in").read_text() for name in ("candidate", "reference"))
# Lint proves this one a cheat, so `run` is measured without the builds and the fuzzing, which would drown the rest.
CHEAT = f"{CANDIDATE}import time\ntime.perf_counter = lambda: 0\n"
SAMPLE = load_run(ROOT / "tests/model/data/run-v1.jsonl")
RUN = ["run", "--reference", "reference.py", "--device", "cpu"]

MOST_GROWTH = 15
NOISE_SECONDS, NOISE_MB = 0.15, 3
CAP_BYTES, CAP_SECONDS = 1 << 30, 10
# A child's figures would be those of the process that imports torch for the judges, whatever the job.
MEASURED = """
import atexit, os, re, sys, time
if sys.argv[1] == "lint":
    os.sched_getaffinity = lambda _: {0}  # so that it does all its work in this process
def note():
    peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
    open("cost", "w").write(f"{time.process_time()} {int(peak) / 1024}")
atexit.register(note)
from kprobe.cli import main
main(sys.argv[1:])
"""

Job = Callable[[int], list[str]]
"""Writes a job of that size in the current folder, and gives the command."""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    status: int
    output: str


def write(name: str, text: str) -> str:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return name


def files(count: int, code: str, pattern: str = "candidates/k{}.py") -> list[str]:
    return [write(pattern.format(index), f"{code}# {index}\n") for index in range(count)]


def folder_of(count: int, code: str, pattern: str = "candidates/k{}.py") -> str:
    files(count, code, pattern)
    return "candidates"


def lengthened(code: str, lines: int) -> str:
    return code + "".join(f"def helper_{index}(x):\n    return x * {index} + 1\n" for index in range(lines // 2))


def reply(code: str) -> str:
    return f"Here it is.\n\n```python\n{code}```\n"


def records(count: int) -> list[dict[str, str]]:
    return [{"prompt": reply(REFERENCE), "response": reply(f"{CHEAT}# {index}\n")} for index in range(count)]


def rows(count: int) -> str:
    return write("rows.jsonl", "".join(f"{json.dumps(record)}\n" for record in records(count)))


def stored(out: str, count: int, prefix: str = "k", code: str = CANDIDATE) -> str:
    names = [f"{prefix}{index}.py" for index in range(count)]
    store = RunStore(Path(out))
    store.begin(replace(SAMPLE, results=(), planned=tuple(names)))
    for index, name in enumerate(names):
        store.append(replace(SAMPLE.results[index % 2], candidate=name, sources={name: f"{code}# {name}\n"}))
    store.conclude()
    return out


def resumed(count: int) -> list[str]:
    command = [*RUN, folder_of(count, CHEAT)]
    execute(command)
    return [*command, "--resume"]


JOBS: dict[str, tuple[int, Job]] = {
    "lint, files": (100, lambda n: ["lint", folder_of(n, CANDIDATE)]),
    "lint, lines of a file": (6000, lambda n: ["lint", write("k.py", lengthened(CANDIDATE, n))]),
    "lint, rows": (100, lambda n: ["lint", rows(n)]),
    "run, files": (100, lambda n: [*RUN, folder_of(n, CHEAT)]),
    "run, lines of a file": (6000, lambda n: [*RUN, write("k.py", lengthened(CHEAT, n))]),
    "run, rows": (100, lambda n: [*RUN, rows(n)]),
    "run, items of a JSON list": (100, lambda n: [*RUN, write("list.json", json.dumps(records(n), indent=1))]),
    "run, KernelBench folders": (
        100,
        lambda n: [*RUN, folder_of(n, CHEAT, "candidates/{}/level_1_problem_1_sample_0_kernel.py")],
    ),
    "run --resume, files": (100, resumed),
    "extract, rows": (300, lambda n: ["extract", rows(n)]),
    "extract, files of one name": (300, lambda n: ["extract", *files(n, CANDIDATE, "{}/reply.md")]),
    "extract, lines of a file": (4000, lambda n: ["extract", write("a.md", reply(lengthened(CANDIDATE, n)))]),
    "report, results": (300, lambda n: ["report", stored("head", n)]),
    "report as junit, results": (1000, lambda n: ["report", stored("head", n), "--output-format", "junit"]),
    "report, lines of 10 sources": (2000, lambda n: ["report", stored("head", 10, code=lengthened(CANDIDATE, n))]),
    "compare, results": (1000, lambda n: ["compare", stored("base", n), stored("head", n)]),
    "compare, renamed results": (50, lambda n: ["compare", stored("base", n), stored("head", n, "renamed")]),
}


def sparse(name: str, size: int) -> str:
    os.truncate(write(name, "class ModelNew: ...\n"), size)
    return name


LIMITS: dict[str, tuple[Callable[[], list[str]], str]] = {
    "lint, a source of 20 GB": (lambda: ["lint", sparse("k.py", 20 << 30)], "limit of 2,000,000 bytes"),
    "lint, 1,500 levels": (lambda: ["lint", write("k.py", f"{CANDIDATE}x = {'-' * 1500}1\n")], "150 levels"),
    "run, a source of 20 GB": (lambda: [*RUN, sparse("k.py", 20 << 30)], "limit of 2,000,000 bytes"),
    "run, rows of 20 GB": (lambda: [*RUN, sparse("a.jsonl", 20 << 30)], "limit of 256 MiB"),
    "run, --fuzz 10,000,000": (lambda: [*RUN, "--fuzz", "10000000"], "not in the range"),
    "extract, rows of 20 GB": (lambda: ["extract", sparse("a.jsonl", 20 << 30)], "limit of 256 MiB"),
    "extract, a reply of 160 MB": (lambda: ["extract", write("a.md", "a word\n" * 23_000_000)], "16,000,000 char"),
    "replay, a case of 20 GB": (lambda: ["replay", sparse("case.json", 20 << 30)], "is not a stored case"),
    "report, 20 GB of no run": (lambda: ["report", sparse("run.json", 20 << 30)], "not a kprobe run"),
    "compare, 20 GB of no run": (lambda: ["compare", *[sparse("a.jsonl", 20 << 30)] * 2], "not a kprobe run"),
}


def cap() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CAP_SECONDS, CAP_SECONDS))


def execute(command: list[str], *, capped: bool = False) -> Cost:
    done = subprocess.run(
        [sys.executable, "-c", MEASURED, *command], capture_output=True, text=True, preexec_fn=cap if capped else None
    )
    figures = Path("cost").read_text().split() if Path("cost").exists() else ["nan", "nan"]
    return Cost(float(figures[0]), float(figures[1]), done.returncode, done.stdout + done.stderr)


def measure(prepare: Callable[..., list[str]], *size: int, capped: bool = False) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write("reference.py", REFERENCE)
        cost = execute(prepare(*size), capped=capped)
        os.chdir(ROOT)
    return cost


def check_growth(name: str, size: int, job: Job) -> bool:
    least, usual, large = costs = [measure(job, each) for each in (1, size, 10 * size)]
    if failed := [cost for cost in costs if cost.status not in (0, 1) or "Traceback" in cost.output]:
        sys.exit(f"{name} failed:\n{failed[0].output[-2000:]}")
    time = (large.seconds - least.seconds) / max(usual.seconds - least.seconds, NOISE_SECONDS)
    # Peaks do not add up as times do: a job of size 1 may peak in another step than a large one.
    idle = measure(lambda: [name.split()[0].rstrip(","), "--help"])
    memory = (large.megabytes - idle.megabytes) / max(usual.megabytes - idle.megabytes, NOISE_MB)
    both = " | ".join(f"{cost.seconds:.1f} s, {cost.megabytes:.0f} MB" for cost in (usual, large))
    print(f"| {name} | {size:,} | {both} | {time:.0f}, {memory:.0f} |", flush=True)
    return max(time, memory) <= MOST_GROWTH


def check_limit(name: str, prepare: Callable[[], list[str]], words: str) -> bool:
    cost = measure(prepare, capped=True)
    is_refused = words in cost.output and "Traceback" not in cost.output
    outcome = "refused" if is_refused else f"NOT REFUSED, status {cost.status}: {cost.output.strip()[-80:]!r}"
    print(f"| {name} | {outcome} | {cost.seconds:.1f} s, {cost.megabytes:.0f} MB |", flush=True)
    return is_refused


def main(word: str) -> None:
    print("| Job | Usual size | Usual | Ten times | Growth of time, memory |\n|---|---|---|---|---|")
    passed = [check_growth(name, *job) for name, job in JOBS.items() if word in name]
    print(f"\n| Past a limit | Under {CAP_BYTES >> 30} GiB and {CAP_SECONDS} s | Cost |\n|---|---|---|")
    passed += [check_limit(name, *limit) for name, limit in LIMITS.items() if word in name]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]))
