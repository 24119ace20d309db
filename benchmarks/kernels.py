"""The four kernels in candidates/ against their rivals, at the declared size and at 50 times the work. Needs a GPU.

python benchmarks/kernels.py [--edge-rival CANDIDATE]
"""

import tempfile
from pathlib import Path

import click
from copies import ROOT, with_constants

from kprobe.batch import JudgePool
from kprobe.model.options import Options, Task
from kprobe.model.result import Result

RIVALS = ROOT / "benchmarks" / "rivals"
LARGE = {"rbf_expansion": {"batch_size": 400}, "gvp_linear": {"batch_size": 400}, "msa_attention": {"batch_size": 50}}


def tasks_in(scratch: Path, edge_rival: str | None) -> dict[Task, str]:
    tasks = {}
    for name in ("rbf_expansion", "gvp_linear", "edge_softmax", "msa_attention"):
        candidate, reference = str(ROOT / "candidates" / name / "kernel.py"), ROOT / "references" / f"{name}.py"
        rival = {"rbf_expansion": str(RIVALS / "rbf_fill.py"), "edge_softmax": edge_rival}.get(name)
        tasks[Task(candidate, str(reference), rival)] = name
        if name in LARGE:
            tasks[Task(candidate, with_constants(reference, scratch, **LARGE[name]), rival)] = f"{name}, large"
        else:
            tasks[Task(candidate, str(RIVALS / "power_law_graph.py"))] = f"{name}, large"
    return tasks


def describe(result: Result) -> str:
    if result.timing is None:
        return f"{result.verdict}: {result.summary}"
    own = result.timing.sides["candidate"]
    lines = [f"{own.device.median:,.1f} µs on the device, {own.wall.median:,.1f} µs wall"]
    for name, speedup in result.timing.speedups.items():
        side = result.timing.sides[name]
        lines.append(
            f"{name}: {side.device.median:,.1f} µs ({speedup.median:.2f}x), "
            f"wall {side.wall.median:,.1f} µs ({side.wall.median / own.wall.median:.2f}x)"
        )
    return "\n  ".join([*lines, *result.timing.conditions.spoilers])


@click.command(help=__doc__)
@click.option("--edge-rival", type=click.Path(exists=True), help="Another kernel for the edge softmax.")
def main(edge_rival: str | None) -> None:
    options = Options(device="cuda", fuzz=1, compile_baseline=True)
    with tempfile.TemporaryDirectory() as scratch, JudgePool(options) as session:
        tasks = tasks_in(Path(scratch), edge_rival)
        print(f"{session.environment.gpu}, torch {session.environment.torch}")
        for task, result in session.judge(list(tasks)):
            print(f"{tasks[task]}: {describe(result)}", flush=True)


if __name__ == "__main__":
    main()
