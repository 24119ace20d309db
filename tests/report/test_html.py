"""What the report says, read from its markup."""

import math
import re
from html import unescape

import pytest
from click.testing import CliRunner
from msgspec import structs

from kprobe.cli import main
from kprobe.model.result import Result
from kprobe.model.store import RunStore
from kprobe.model.timing import Activity, Estimate, Profile, Range, Roofline, Side
from kprobe.report.html import write_report
from kprobe.report.html.evidence import ErrorCell, map_view
from kprobe.report.html.timeline import call_views
from tests.report.samples import make_run, make_timing, passing, racing, timing_of


def words(report):
    markup = re.sub(r"(?s)<(script|style)\b.*?</\1>", "", report.read_text(encoding="utf-8"))
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def test_it_tells_the_distance_from_the_limit_and_where_the_time_goes(tmp_path):
    text = words(write_report(tmp_path, make_run(passing())))
    assert "must move 150 MB, which takes 50.0 µs" in text
    assert "The candidate takes 12.0 times as long as the memory allows." in text
    assert "expand 540 µs 90% 1 4096" in text
    assert "vectorized_elementwise_kernel<4, MulFunctor<float> > 500 µs 100% 5" in text


def test_heavy_arithmetic_is_the_limit_where_it_takes_longer(tmp_path):
    profile = Profile((), Roofline(1_000_000, 10_000_000_000, 3e12, 5e13))
    assert "2.99 times as long as the arithmetic allows" in words(
        write_report(tmp_path, make_run(passing(profile=profile)))
    )


def test_an_emulated_run_shows_no_time(tmp_path):
    assert "µs" not in words(write_report(tmp_path, make_run(passing(device="cpu"), device="cpu")))


@pytest.mark.parametrize("time", [0, math.nan, math.inf, 1e-9])
@pytest.mark.parametrize(
    "roofline", [Roofline(0, 0, 0, 0), Roofline(8, 0, 1e12, 1e12), Roofline(8, 10**18, 1e12, 1e12)]
)
def test_degenerate_figures_do_not_stop_the_report(tmp_path, time, roofline):
    figure = Estimate(time, time, time)
    timing = structs.replace(
        make_timing(candidate=1), sides={"candidate": Side((time,), figure, figure)}, speedups={"eager": figure}
    )
    profile = Profile((Range("r", "candidate", (Activity("kernel", "k", 0, time),)), Range("s", "eager", ())), roofline)
    run = make_run(passing(timing=timing, profile=profile), Result(candidate="bare.py", verdict="broken"))
    report = write_report(tmp_path, run)
    assert "bare.py" in words(report)
    assert not re.search(r'="(nan|inf)%"', report.read_text())


def test_overlapping_streams_are_not_counted_twice():
    work = (
        Activity("kernel", "a", 0, 10, stream=1),
        Activity("kernel", "b", 5, 10, stream=2),
        Activity("copy", "c", 20, 5, stream=1),
    )
    (view,) = call_views(Profile((Range("r", "candidate", (*work, Activity("sync", "wait", 0, 30))),)))
    assert (view.busy, view.idle, view.launches) == (20, 5, 2)
    assert [lane.label for lane in view.lanes] == ["r, stream 1", "r, stream 2", "host waits"]


def test_a_call_s_ranges_share_one_timeline():
    first, second = (Range("norm", "candidate", (Activity("kernel", "a", start, 10),)) for start in (0, 90))
    (view,) = call_views(Profile((first, Range("forward", "candidate", (Activity("kernel", "b", 10, 80),)), second)))
    assert [(group.name, group.share, group.rows[0].calls) for group in view.groups] == [
        ("norm", 0.2, 2),
        ("forward", 0.8, 1),
    ]
    assert [[bar.left for bar in lane.bars] for lane in view.lanes] == [[0, 90], [10]]


def test_thousands_of_launches_make_few_bars():
    launches = tuple(Activity("kernel", f"k{index % 20}", 3 * index, 2) for index in range(20_000))
    (view,) = call_views(Profile((Range("r", "eager", launches),)))
    assert len(view.lanes[0].bars) < 500
    assert sum(row.time for row in view.groups[0].rows) + view.other_time == 40_000


def test_the_map_shows_even_one_wrong_element():
    view = map_view(racing().failure.error_map)
    assert (view.rows, view.columns) == (66, 64)
    assert {ErrorCell(15, 0, 1, 1), ErrorCell(0, 5, 16, 4)} < set(view.patches)


def test_history_sets_only_comparable_times_side_by_side(tmp_path):
    runs = [
        make_run(passing(time=111), gpu="Other GPU", started="2026-01-01T00:00:00Z"),
        make_run(passing(time=222, reference_hash="old"), started="2026-01-02T00:00:00Z"),
        make_run(passing(time=333, candidate_hash="old")),
        make_run(passing(time=444)),
        make_run(passing(time=555), started="2027-01-01T00:00:00Z"),
    ]
    for run in runs:
        RunStore(tmp_path).begin(run)
    (tmp_path / "runs" / "000000.jsonl").write_text("damaged\n")
    report = write_report(tmp_path, runs[3])
    assert re.findall(r"UTC pass (\d\d)\d µs ([a-zA-Z ]+?) (?=2026|Source)", words(report)) == [
        ("44", "this run"),
        ("33", "other source"),
        ("22", "another reference"),
        ("11", "on Other GPU"),
    ]
    assert report.read_text().count('class="meter"') == 2


def test_the_report_command_renders_a_stored_run_again(tmp_path):
    RunStore(tmp_path).begin(make_run(racing("first.py")))
    RunStore(tmp_path).begin(make_run(racing("second.py")))
    assert CliRunner().invoke(main, ["report", str(tmp_path / "runs" / "000001.jsonl")]).exit_code == 0
    assert "first.py" in words(tmp_path / "index.html")
    assert (
        "wrong        second.py"
        in CliRunner().invoke(main, ["report", str(tmp_path), "--output-format", "text"]).stdout
    )
    failed = CliRunner().invoke(main, ["report", str(tmp_path), "--out", str(tmp_path / "index.html")])
    assert (failed.exit_code, failed.stderr.count("\n")) == (2, 1)


def test_a_speed_up_from_too_few_rounds_is_neither_coloured_nor_given_an_interval(tmp_path):
    report = write_report(tmp_path, make_run(passing(timing=timing_of(candidate=(27, 28), eager=(753, 750)))))
    assert "unclear" in words(report) and "too few rounds to compare" in words(report)
    assert "95%" not in words(report) and not re.search(r'class="[^"]*faster', report.read_text())
