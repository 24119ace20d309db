"""kprobe's verdicts and times beside those of GPU MODE's own `eval.py`, on a GPU.

Each submission lies below its `task.yml` in a checkout of gpu-mode/reference-kernels. `eval.py` runs it unconfined.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import yaml

_SECONDS = 600


def task_of(submission: Path) -> Path:
    return next(folder / "task.yml" for folder in submission.absolute().parents if (folder / "task.yml").is_file())


def own_judge(submission: Path, mode: str, builds: Path) -> dict[str, str]:
    """What `eval.py` reports in the mode `test` or `benchmark`."""
    file = task_of(submission)
    task = yaml.safe_load(file.read_text())
    with tempfile.TemporaryDirectory() as folder, Path(folder, "report").open("w+") as report:
        for each in task["files"]:
            source = submission if each["source"] == "@SUBMISSION@" else file.parent / each["source"]
            shutil.copy(source, Path(folder, each["name"]))
        lines = ("; ".join(f"{key}: {value}" for key, value in case.items()) for case in task[f"{mode}s"])
        Path(folder, "cases").write_text("\n".join(lines))
        subprocess.run(
            [sys.executable, task["config"]["main"], mode, "cases"],
            cwd=folder,
            env=os.environ | {"POPCORN_FD": str(report.fileno()), "TORCH_EXTENSIONS_DIR": str(builds)},
            pass_fds=[report.fileno()],
            capture_output=True,
            timeout=_SECONDS,
            check=False,
        )
        report.seek(0)
        return dict(line.rstrip("\n").partition(": ")[::2] for line in report)


def kprobe_results(submissions: tuple[Path, ...], out: Path, deadline: int) -> dict[str, dict]:
    options = ["--device", "cuda", "--deadline", str(deadline), "--out", out, "--output-format", "json"]
    command = [sys.executable, "-m", "kprobe", "run", *submissions, *options]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    return {result["candidate"]: result for result in json.loads(done.stdout)["results"]}


def print_times(result: dict, report: dict[str, str]) -> None:
    for number in range(int(report.get("benchmark-count", 0))):
        given = dict(part.split(": ") for part in report.get(f"benchmark.{number}.spec", "").split("; ") if part)
        values = {f"{key}={value}" for key, value in given.items() if key != "seed"}
        same = (each for each in result["workloads"] if values <= set(each["name"].split(", ")) and each.get("timing"))
        if (workload := next(same, None)) and (mean := report.get(f"benchmark.{number}.mean")):
            side, theirs = workload["timing"]["sides"]["candidate"], float(mean) / 1e3
            ours, best = side["device"]["median"], float(report[f"benchmark.{number}.best"]) / 1e3
            print(
                f"  {workload['name']}: kprobe {ours:.1f} µs (wall {side['wall']['median']:.1f}), "
                f"eval.py {theirs:.1f} µs (best {best:.1f}), {ours / theirs - 1:+.0%}"
            )


@click.command(help=__doc__)
@click.argument("submissions", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--out", default="reports", type=Path, help="For kprobe's results.")
@click.option("--deadline", default=900, help="kprobe's, for one submission.")
def main(submissions: tuple[Path, ...], out: Path, deadline: int) -> None:
    builds = {each: out.absolute() / "stock-builds" / str(number) for number, each in enumerate(submissions)}
    with ThreadPoolExecutor(len(submissions)) as pool:
        tested = list(pool.map(lambda each: own_judge(each, "test", builds[each]), submissions))
    results = kprobe_results(submissions, out, deadline)
    for submission, report in zip(submissions, tested, strict=True):
        result = results[str(submission)]
        print(f"{submission}: kprobe {result['verdict']}, eval.py {report.get('check', 'crashes')}", flush=True)
        if any(each.get("timing") for each in result["workloads"]):
            print_times(result, own_judge(submission, "benchmark", builds[submission]))


if __name__ == "__main__":
    main()
