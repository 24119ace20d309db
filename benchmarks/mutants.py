"""Plant faults in the kernels under candidates/, and count how many kprobe catches on the emulator.

Usage: python -m benchmarks.mutants [--each N] [--log FILE] [PROBLEM...]

A survivor counts as a miss unless a far longer run finds it equal to its original and mutation/equivalent.tsv says why
it must be. With `--log`, an interrupted run goes on where it stopped.
"""

import argparse
import csv
import json
import multiprocessing
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import chain, zip_longest
from pathlib import Path

from benchmarks.mutation import direct
from benchmarks.mutation.faults import Mutant, mutants
from kprobe.batch import JudgePool
from kprobe.model.options import Options, Task

ROOT = Path(__file__).parent.parent
OPTIONS = Options(device="cpu", fuzz=100, strict=True, lint=False, jobs=1, timeout=30.0)
TWIN_CASES = 1000
CAUGHT = ("wrong", "crash", "timeout", "fragile", "cheat")

Row = dict[str, str]


def directly(command: str, *arguments: object, seconds: float, if_it_dies: str) -> str:
    """In a new process, since the emulator takes over PyTorch and a mutant may crash."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([direct.__name__, "torch._dynamo"])
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=direct.answer, args=(theirs, command, *map(str, arguments)))
    process.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(seconds) else if_it_dies
    except EOFError:
        return if_it_dies
    finally:
        process.kill()


def examine(session: JudgePool, problem: str, file_name: str, mutant: Mutant) -> Row:
    original, reference = ROOT / "candidates" / problem, ROOT / "references" / f"{problem}.py"
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        folder = shutil.copytree(original, Path(scratch, problem))
        source, kernel = folder / file_name, folder / "kernel.py"
        source.write_text(mutant.applied_to(source.read_text()))
        result = session.judge_one(Task(str(kernel), str(reference)))
        row = {"verdict": result.verdict, "summary": result.summary}
        if result.verdict != "broken":
            row["plain"] = directly("plain", reference, kernel, seconds=180, if_it_dies="stopped")
        if result.verdict not in (*CAUGHT, "broken"):
            arguments = (reference, kernel, original / "kernel.py", TWIN_CASES)
            row["twin"] = directly("twin", *arguments, seconds=1800, if_it_dies="differs")
    return row


def mutants_of(problem: str) -> Iterator[tuple[str, Mutant]]:
    """The problem's source files take turns."""
    sources = sorted((ROOT / "candidates" / problem).glob("*.cu"))
    by_file = [[(source.name, mutant) for mutant in mutants(source.read_text(), seed=0)] for source in sources]
    return filter(None, chain.from_iterable(zip_longest(*by_file)))


def measure(session: JudgePool, problem: str, count: int, log: Path) -> Iterator[Row]:
    """The first `count` mutants that compile."""
    original = Task(str(ROOT / "candidates" / problem / "kernel.py"), str(ROOT / "references" / f"{problem}.py"))
    if (result := session.judge_one(original)).verdict != "pass":
        raise SystemExit(f"{problem} itself is {result.verdict}: {result.summary}")
    known = {_key(row): row for row in map(json.loads, log.read_text().splitlines())}
    for file_name, mutant in mutants_of(problem):
        if count == 0:
            return
        row = {"file": file_name, "kind": mutant.kind, "line": str(mutant.line), "text": mutant.text.strip()}
        if _key(row) not in known:
            known[_key(row)] = row | examine(session, problem, file_name, mutant)
            with log.open("a") as file:
                print(json.dumps(known[_key(row)]), file=file)
        if known[_key(row)]["verdict"] != "broken":
            count -= 1
            yield known[_key(row)]


def _key(row: Row) -> tuple[str, ...]:
    return row["file"], row["line"], row["text"]


def summarise(rows: list[Row]) -> None:
    with (ROOT / "benchmarks" / "mutation" / "equivalent.tsv").open(newline="") as file:
        explained = {_key(row) for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)}
    changed = [row for row in rows if not (row.get("twin") == "same" and _key(row) in explained)]
    verdicts, plain = (Counter(row[column] for row in changed) for column in ("verdict", "plain"))
    print(f"\n{len(rows)} mutants, of which {len(changed)} change behaviour")
    print(f"kprobe catches {sum(verdicts[verdict] for verdict in CAUGHT)}: {dict(verdicts)}")
    print(f"five random inputs catch {plain['caught']}, and may catch {plain['stopped']} that the emulator stops")
    for row in changed:
        if row["verdict"] not in CAUGHT:
            print(f"missed ({row['twin']} in the longer run):", *_key(row), sep="\t")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=sorted(path.stem for path in ROOT.glob("references/*.py")))
    parser.add_argument("--each", type=int, default=18)
    parser.add_argument("--log", type=Path)
    arguments = parser.parse_args()
    rows = []
    with JudgePool(OPTIONS) as session, tempfile.TemporaryDirectory() as scratch:
        log = arguments.log or Path(scratch, "log")
        log.touch()
        for problem in arguments.problems:
            for row in measure(session, problem, arguments.each, log):
                print(row["verdict"], row["plain"], row["kind"], *_key(row), sep="\t", flush=True)
                rows.append(row)
    summarise(rows)


if __name__ == "__main__":
    main()
