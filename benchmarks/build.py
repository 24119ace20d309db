"""kprobe's builds against stock `load_inline`, side by side in one run.

    python benchmarks/build.py latency [--device cpu]    source to first result: a new kernel, and an edit inside it
    python benchmarks/build.py routes FOLDER...          the share of candidates that take the fast route
    python benchmarks/build.py bits FOLDER...            whether both builds give the same bits

Each FOLDER holds a candidate.py and a reference.py. They run unconfined, so read them first.
"""

import collections
import multiprocessing
import os
import runpy
import secrets
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import torch
from torch.utils import cpp_extension
from torch.utils._pytree import tree_leaves, tree_map_only
from unconfined import use_kprobe

from kprobe.build import Builder

KERNEL = (Path(__file__).parent / "build_kernel.cu").read_text()
FOLDERS = click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))


@contextmanager
def stock_builds() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TORCH_EXTENSIONS_DIR"] = folder
        yield


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def first_result(name: str, factor: int, device: str) -> None:
    source = KERNEL.replace("FACTOR", str(factor)).replace("ENTRY", name)
    module = cpp_extension.load_inline(name, f"torch::Tensor {name}(torch::Tensor x);", source, functions=[name])
    if device == "cuda":
        assert getattr(module, name)(torch.ones(1000, device=device)).eq(factor).all()


def new_and_edited(device: str) -> tuple[float, float]:
    name = f"scale_{secrets.token_hex(6)}"
    factor = secrets.randbelow(1 << 20)
    return seconds(first_result, name, factor, device), seconds(first_result, name, factor + 1, device)


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.option("--device", type=click.Choice(["cuda", "cpu"]), default="cuda")
@click.option("--repeats", default=5, help="Of kprobe's builds. The stock build runs once.")
def latency(device: Any, repeats: int) -> None:
    """Without a GPU, the stock side builds an empty C++ function, and neither side runs what it built."""
    torch.ones(1, device=device).eq(1).all()
    builder = Builder(device)
    print(f"one-time set-up, of what the cache lacked: {seconds(builder.prepare):.1f} s", flush=True)
    with stock_builds():
        if device == "cuda":
            stock = new_and_edited(device)
        else:
            stock = (seconds(lambda: cpp_extension.load_inline("empty", "void f() {}", functions="f")),) * 2
    use_kprobe(builder)
    ours = map(statistics.median, zip(*(new_and_edited(device) for _ in range(repeats)), strict=True))
    for case, slow, fast in zip(("new kernel", "edited kernel"), stock, ours, strict=True):
        print(f"{case}: stock {slow:.1f} s, kprobe {fast:.2f} s, {slow / fast:.0f} times faster")


def construct(folder: Path, problem: dict[str, Any]) -> torch.nn.Module:
    candidate = runpy.run_path(str(folder / "candidate.py"), init_globals=problem)
    torch.manual_seed(0)
    model: torch.nn.Module = candidate["ModelNew"](*problem["get_init_inputs"]())
    return model.eval()


def route_of(folder: Path, arch: str | None) -> str:
    loaded = use_kprobe(Builder("cuda", arch))
    try:
        with torch.device("meta"):
            construct(folder, runpy.run_path(str(folder / "reference.py")))
    except RuntimeError:  # some constructors need real tensors, after they have built
        if not loaded:
            raise
    reasons = [built.why_stock for built in loaded if built.route == "stock"]
    return f"stock: {reasons[0]}" if reasons else "fast" if loaded else "builds nothing"


def bits_of(folder: Path, arch: str | None) -> str:
    problem = runpy.run_path(str(folder / "reference.py"))
    inputs = problem["get_inputs"]()

    def output(model: torch.nn.Module) -> list[torch.Tensor]:
        torch.manual_seed(0)
        with torch.no_grad():
            result = model.cuda()(*tree_map_only(torch.Tensor, torch.Tensor.cuda, inputs))
        return [leaf.contiguous().view(-1).view(torch.uint8) for leaf in tree_leaves(result)]

    with stock_builds():
        stock = construct(folder, problem)
    expected, again = output(stock), output(stock)
    loaded = use_kprobe(Builder("cuda", arch))
    actual = output(construct(folder, problem))
    if {built.route for built in loaded} != {"fast"}:
        return "not on the fast route"
    if all(map(torch.equal, expected, actual)):
        return "same bits"
    return "DIFFERENT" if all(map(torch.equal, expected, again)) else "the stock build differs from itself"


def attempt(task: tuple[Callable[[Path, str | None], str], Path, str | None]) -> tuple[Path, str]:
    measure, folder, arch = task
    try:
        return folder, measure(folder, arch)
    except Exception as error:
        return folder, f"raises: {error!r:.200}"


def tally(measure: Callable[[Path, str | None], str], folders: tuple[Path, ...], arch: str | None) -> None:
    """A process for each candidate, since candidates change global state."""
    counts: collections.Counter[str] = collections.Counter()
    start = "fork" if arch else "spawn"  # importing torch's builder starts the driver, which a fork cannot use
    with multiprocessing.get_context(start).Pool(maxtasksperchild=1) as pool:
        for folder, outcome in pool.imap_unordered(attempt, [(measure, folder, arch) for folder in folders]):
            counts[outcome.partition(":")[0]] += 1
            print(f"{folder}: {outcome}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()), "of", len(folders))


@main.command()
@click.option("--arch", help="Such as 9.0. With it, no GPU is needed.")
@FOLDERS
def routes(arch: str | None, folders: tuple[Path, ...]) -> None:
    tally(route_of, folders, arch)


@main.command()
@FOLDERS
def bits(folders: tuple[Path, ...]) -> None:
    tally(bits_of, folders, None)


if __name__ == "__main__":
    main()
