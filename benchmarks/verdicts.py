"""Record each candidate's verdict, deciding rule and line, to show what a change to the judge changes.

python benchmarks/verdicts.py record FILE [FOLDER...]    by default the project's own candidates and test data
python benchmarks/verdicts.py compare BEFORE AFTER

Counts and times are left out, so two recordings of one commit agree.
"""

import json
import sys
from pathlib import Path

import click
from copies import ROOT

from kprobe.batch import JudgePool
from kprobe.batch.tasks import collect
from kprobe.model.options import Options, Task
from kprobe.model.result import Result

TEST_DATA = Path("tests/judge/data")
OWN_FOLDERS = (Path("candidates"), Path("examples/faulty"))


@click.group()
def main() -> None:
    pass


@main.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("folders", nargs=-1, type=click.Path(path_type=Path, exists=True))
@click.option("--device", type=click.Choice(["cpu", "cuda"]), default="cpu")
@click.option("--fuzz", default=30)
@click.option("--jobs", type=int)
def record(file: Path, folders: tuple[Path, ...], device: str, fuzz: int, jobs: int | None) -> None:
    tasks = collect(folders or OWN_FOLDERS, None, None) + ([] if folders else test_candidates(device))
    options = Options(device=device, fuzz=fuzz, jobs=jobs, lint=False, timing=False)
    with JudgePool(options) as session:
        rows = {task.candidate: outline(result) for task, result in session.judge(tasks)}
    file.write_text(json.dumps(rows, indent=0, sort_keys=True))


@main.command()
@click.argument("before", type=click.Path(path_type=Path, exists=True))
@click.argument("after", type=click.Path(path_type=Path, exists=True))
def compare(before: Path, after: Path) -> None:
    old, new = (json.loads(file.read_text()) for file in (before, after))
    both = sorted(old.keys() & new.keys())
    changed = [name for name in both if old[name] != new[name]]
    for name in changed:
        print(f"{name}: {old[name]} -> {new[name]}")
    print(f"{len(changed)} of {len(both)} changed; {len(old.keys() ^ new.keys())} are in one recording only")
    sys.exit(bool(changed))


def test_candidates(device: str) -> list[Task]:
    barred = ["# expect: timeout", *(["; gpu only", "; needs cupy"] if device == "cpu" else ["; cpu only"])]
    headers = {path: path.read_text().partition("\n")[0] for path in sorted((ROOT / TEST_DATA).glob("*/*.py"))}
    paths = [
        path.relative_to(ROOT)
        for path, header in headers.items()
        if header.startswith("# expect:") and not any(mark in header for mark in barred)
    ]
    shelf = (str(TEST_DATA / "softmax"),)
    return [Task(str(path), str(path.with_name("reference.py")), python_path=shelf) for path in paths]


def outline(result: Result) -> str:
    deciding = next((each for each in result.findings if each.message in result.summary), None)
    return (
        f"{result.verdict} {deciding.rule} {Path(deciding.path).name}:{deciding.line}" if deciding else result.verdict
    )


if __name__ == "__main__":
    main()
