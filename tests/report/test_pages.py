"""What a candidate's page says, in a real Chromium."""

import math
import random
import re

import pytest
from msgspec import structs
from msgspec.structs import replace

from kprobe.model.coverage import FileCoverage, KernelCoverage
from kprobe.model.result import Coverage, GeometricMean, Result, WorkloadResult
from kprobe.model.store import RunStore
from kprobe.model.timing import Activity, Estimate, Profile, Range, Roofline, Side
from kprobe.report import phrases
from kprobe.report.printable import printable
from tests.report.samples import HOSTILE, make_run, make_timing, passing, racing, timing_of


@pytest.fixture
def page_of(visit):
    def opened(result):
        article = visit(make_run(result), "#c0").locator("#c0")
        article.wait_for()
        return article

    return opened


def words(part):
    return " ".join(part.inner_text().split())


def attributes(part, selector, *names):
    script = "(all, names) => all.map(each => names.map(name => each.getAttribute(name)).join(' '))"
    return part.locator(selector).evaluate_all(script, names)


def traced(*ranges):
    return passing(profile=Profile(tuple(Range(name, "candidate", activities) for name, activities in ranges)))


def test_it_tells_the_distance_from_the_limit_and_where_the_time_goes(page_of):
    page = page_of(passing())
    page.locator("summary", has_text="eager PyTorch").click()
    text = words(page)
    assert "must move 150 MB, which takes 50.0 µs" in text
    assert "The candidate takes 12.0 times as long as the memory allows." in text
    assert "expand 540 µs 90% 1 4096" in text
    assert "vectorized_elementwise_kernel<4, MulFunctor<float> > 500 µs 100% 5" in text
    assert "42 valid cases values normal 30 passed ties 8 passed, 1 skipped" in text


def test_heavy_arithmetic_is_the_limit_where_it_takes_longer(page_of):
    profile = Profile((), Roofline(1_000_000, 10_000_000_000, 3e12, 5e13))
    assert "2.99 times as long as the arithmetic allows" in words(page_of(passing(profile=profile)))


def test_an_emulated_result_shows_no_time(page_of):
    assert "µs" not in words(page_of(passing(device="cpu")))


def test_degenerate_figures_do_not_stop_a_page(visit):
    results = [Result(candidate="bare.py", verdict="broken"), racing("undecodable \udcff.py")]
    for time in (0, math.nan, math.inf, 1e-9):
        figure, ranges = Estimate(time, time, time), (Range("r", "candidate", (Activity("kernel", "k", 0, time),)),)
        sides = {"candidate": Side((time,), figure, figure)}
        timing = structs.replace(make_timing(candidate=1), sides=sides, speedups={"eager": figure})
        for roofline in (Roofline(0, 0, 0, 0), Roofline(8, 0, 1e12, 1e12), Roofline(8, 10**18, 1e12, 1e12)):
            results.append(passing(timing=timing, profile=Profile((*ranges, Range("s", "eager", ())), roofline)))
    page = visit(make_run(*results))
    assert page.evaluate("n => Promise.all(range(n).map(loadPage)).then(all => all.every(Boolean))", len(results))
    assert not re.search(r"(?i)(nan|inf\w*)%|undefined|null", page.inner_html("main"))


def test_overlapping_streams_are_not_counted_twice(page_of):
    work = (
        Activity("kernel", "a", 0, 10, stream=1),
        Activity("kernel", "b", 5, 10, stream=2),
        Activity("copy", "c", 20, 5, stream=1),
    )
    page = page_of(traced(("r", (*work, Activity("sync", "wait", 0, 30)))))
    assert "2 kernels, GPU busy for 20.0 µs and idle for 5.00 µs in between" in words(page)
    assert page.locator(".lanes > span").all_inner_texts() == ["r, stream 1", "r, stream 2", "host waits", ""]


def test_a_call_s_ranges_share_one_timeline(page_of):
    first, second = (("norm", (Activity("kernel", "a", start, 10),)) for start in (0, 90))
    page = page_of(traced(first, ("forward", (Activity("kernel", "b", 10, 80),)), second))
    assert "in norm 20.0 µs 20% a 20.0 µs 20% 2 in forward 80.0 µs 80% b 80.0 µs 80% 1" in words(page)
    assert attributes(page, ".lanes rect", "x") == ["0%", "90%", "10%"]


def test_thousands_of_launches_make_few_bars(page_of):
    page = page_of(traced(("r", tuple(Activity("kernel", f"k{n % 25}", 3 * n, 2) for n in range(20_000)))))
    assert page.locator(".lanes rect").count() < 1000 and page.locator(".kernel").count() == 20
    assert "GPU busy for 40,000 µs" in words(page) and "5 more 8,000 µs" in words(page)


def test_the_map_shows_even_one_wrong_element(page_of):
    page = page_of(racing())
    assert "as 66 rows by 64 columns" in words(page)
    assert {"15 0 1 shade1", "0 5 16 shade4"} < set(attributes(page, ".map rect", "x", "y", "width", "class"))


def test_what_no_case_reached_is_marked_in_the_source(page_of):
    kernels = (KernelCoverage("row_max", 5, False), KernelCoverage("other", 1, True))
    page = page_of(racing("k.py", coverage=Coverage(files={"k.py": FileCoverage(kernels, (2,), (7, 8))})))
    assert page.locator(".gutter mark").all_inner_texts() == ["5", "7", "8"]
    assert "Kernels reached 1 of 2 in k.py, but not row_max" in words(page)


def test_workloads(page_of):
    workloads = (
        WorkloadResult("small", "pass", True, make_timing(candidate=100, eager=200)),
        WorkloadResult("large", "pass", False),
    )
    result = passing(workloads=workloads, unreached_workloads=("huge",), geometric_mean=GeometricMean(1, 100, 2))
    assert re.search(
        r"small pass \S+ µs \d\.\d\d. large pass only at smaller sizes huge not tried "
        r"Geometric mean of 1 workload 100 µs 2\.00",
        words(page_of(result)),
    )


def test_history_sets_only_comparable_times_side_by_side(visit, tmp_path):
    runs = [
        make_run(passing(time=111), gpu="Other GPU", started="2026-01-01T00:00:00Z"),
        make_run(passing(time=222, reference_hash="old"), started="2026-01-02T00:00:00Z"),
        make_run(passing(time=333, candidate_hash="old")),
        replace(make_run(passing(time=444)), commit="0123456789abcdef-dirty"),
        make_run(passing(time=555), started="2027-01-01T00:00:00Z"),
    ]
    for run in runs:
        RunStore(tmp_path).begin(run)
    (tmp_path / "runs" / "000000.jsonl").write_text("damaged\n")
    page = visit(runs[3], "#c0").locator("#c0")
    assert re.findall(r"UTC (?:01234567-dirty )?pass (\d\d)\d µs ([a-zA-Z ]+?) (?=2026|Source)", words(page)) == [
        ("44", "this run"),
        ("33", "other source"),
        ("22", "another reference"),
        ("11", "on Other GPU"),
    ]
    assert page.locator(".meter").count() == 2 and "01234567-dirty pass 44" in words(page)


def test_a_speed_up_from_too_few_rounds_is_neither_coloured_nor_given_an_interval(page_of):
    article = page_of(passing(timing=timing_of(candidate=(27, 28), eager=(753, 750))))
    assert "too few rounds to compare" in words(article) and "95%" not in words(article)
    assert article.page.locator("#results small").first.text_content() == "unclear"
    assert article.page.locator(".faster").count() == 0


def test_the_script_words_figures_as_the_other_formats_do(visit):
    page, chance = visit(make_run()), random.Random(0)
    values = [0, 1, 0.125, 9.996, 999.7, 1e5, 1e7, *(10 ** chance.uniform(-4, 16) for _ in range(500))]
    calls = {
        "figure": [(each,) for each in values],
        "duration": [(each,) for each in values],
        "quantity": [(each, "B") for each in values],
        "share": [(each,) for each in (0, 0.001, 0.996, 1, *(chance.random() for _ in range(100)))],
        "count": [(1, "row"), (1234, "row")],
        "trimmed": [("2.00 µs",), ("2.50 k",), ("100 µs",)],
        "moment": [("",), ("2026-03-01T10:00:00Z",)],
    }
    for name, arguments in calls.items():
        worded = page.evaluate(f"all => all.map(each => {name}(...each))", list(map(list, arguments)))
        assert worded == [getattr(phrases, name)(*each) for each in arguments]
    assert page.evaluate("SIDE_LABELS") == phrases.SIDE_LABELS
    text = HOSTILE.replace("##[", "") + "".join(map(chr, range(0x2100))) + "\r\n\U0001f600"
    assert page.evaluate("text => printable(text)", text) == printable(text)
