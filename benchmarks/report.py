"""How the HTML report grows with a run: the time to write it, its size, and how soon Chromium answers.

    python benchmarks/report.py RUN

RUN is a stored run or a report folder. Its results are repeated, under other names, to 100 and to 10,000.
"""

import itertools
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace
from playwright.sync_api import Page, sync_playwright

from kprobe.model.result import Run
from kprobe.model.store import load_run
from kprobe.report.html import write_report


def repeated(run: Run, count: int) -> Run:
    # A report compresses what repeats, so each copy's lines are made its own.
    results = (
        replace(
            result,
            candidate=f"sample_{index:05}.py",
            sources={path: text.replace(";\n", f"; // {index}\n") for path, text in result.sources.items()},
        )
        for index, result in zip(range(count), itertools.cycle(run.results))
    )
    return replace(run, results=tuple(results))


def wait(page: Page, act: Callable[[], object], until: str) -> str:
    began = time.perf_counter()
    act()
    page.wait_for_selector(until)
    return f"{time.perf_counter() - began:.2f} s"


def measure(page: Page, run: Run, out: Path) -> dict[str, str]:
    began = time.process_time()
    report = write_report(out, run)
    last = len(run.results) - 1
    return {
        "writing (CPU)": f"{time.process_time() - began:.1f} s",
        "size": f"{report.stat().st_size / 1e6:.1f} MB",
        "overview shown": wait(page, lambda: page.goto(report.as_uri(), wait_until="commit"), ".current"),
        "then fully loaded": wait(page, page.wait_for_load_state, ".current"),
        "filtering": wait(page, lambda: page.fill("#search", f"{last:05}"), 'text="Showing 1 of 1"'),
        "opening a candidate": wait(page, lambda: page.click("#results a"), ".current .title"),
    }


def main(stored: Path) -> None:
    with sync_playwright() as driver, tempfile.TemporaryDirectory() as folder:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for count in (100, 10_000):
            figures = measure(browser.new_page(), repeated(load_run(stored), count), Path(folder))
            print(f"{count:,} results:", ", ".join(f"{name} {value}" for name, value in figures.items()))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else sys.exit(__doc__))
