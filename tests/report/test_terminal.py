import io
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from kprobe.report import phrases
from kprobe.report.terminal import RunPrinter
from tests.conftest import ROOT
from tests.report.samples import make_run, passing, racing, timing_of


@pytest.fixture(autouse=True)
def no_forced_colour(monkeypatch):
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    monkeypatch.delenv("NO_COLOR", raising=False)


def show(stream, *results):
    with RunPrinter(stream, total=len(results), strict=False) as printer:
        printer.start(make_run().environment)
        printer.status("building [/bold] once")
        for result in results:
            printer.add(result)
        printer.finish(Path("reports/index.html"))


def on_a_terminal(**environment):
    script = "from tests.report import samples, test_terminal; import sys;"
    script += "test_terminal.show(sys.stdout, samples.passing(), samples.hostile())"
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"} | environment
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=theirs, stderr=theirs, env=environment, cwd=ROOT
    ) as child:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how Linux ends a terminal's output
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    assert child.returncode == 0
    return shown.decode()


def test_results_say_what_happened_and_what_to_do(capsys):
    stream = io.StringIO()
    show(stream, passing(), racing())
    text = stream.getvalue()
    assert text.startswith("Judging 2 candidates on Test GPU: it was asked for.")
    for part in ("599 µs, 1.20x as slow as eager PyTorch", "^^^^", "smallest case: rows=33", "replay: kprobe replay"):
        assert part in text
    assert text.endswith("2 candidates: 1 pass, 1 wrong\nReport: reports/index.html\n")
    assert "\x1b" not in text + capsys.readouterr().err


def test_without_a_stream_only_progress_is_shown(capsys):
    show(None, passing(), racing())
    out, err = capsys.readouterr()
    assert out == ""
    assert "building [/bold] once\n[1/2] pass candidates/fast.py\n[2/2] wrong" in err
    assert "KP402" not in err


def test_an_emulated_time_is_never_shown():
    stream = io.StringIO()
    show(stream, passing(device="cpu"))
    assert "µs" not in stream.getvalue()


def test_an_ascii_stream_gets_everything_too():
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    show(stream, passing())
    assert b"599 \\xb5s" in stream.buffer.getvalue()


def test_a_terminal_gets_a_bar_and_colour():
    shown = on_a_terminal()
    assert "1/2" in shown
    assert "\x1b[1;32mpass" in shown
    assert "\x1b[2J" not in shown


def test_no_color_is_obeyed():
    assert not re.search(r"\x1b\[[\d;]*3[0-8][;m]", on_a_terminal(NO_COLOR="1"))


@pytest.mark.parametrize(
    ("value", "text"),
    [(0, "0 µs"), (3.9, "3.90 µs"), (99.97, "100 µs"), (10594.2, "10,594 µs"), (123456, "123 ms"), (2.5e7, "25.0 s")],
)
def test_durations(value, text):
    assert phrases.duration(value) == text


@pytest.mark.parametrize(
    ("own", "eager", "said"),
    [
        ([100] * 20, [10] * 20, "10.0x as slow as eager PyTorch"),
        ([27] * 6, [753] * 6, "27.9x as fast as eager PyTorch"),
        ([99, 101] * 10, [100] * 20, "no measurable difference from eager PyTorch"),
        ([27, 27, 900], [753] * 3, "too few rounds to compare with eager PyTorch"),
        ([100] * 5, [100] * 5, "too few rounds to compare with eager PyTorch"),
        ([27] * 5 + [900], [753] * 6, "too noisy to tell: 0.837x to 27.9x as fast as eager PyTorch"),
        ([90, 110] * 10, [100] * 20, "too noisy to tell: 0.909x to 1.11x as fast as eager PyTorch"),
    ],
)
def test_a_difference_or_its_absence_is_claimed_only_where_the_interval_shows_it(own, eager, said):
    assert f", {said} (" in phrases.speed(timing_of(candidate=own, eager=eager))
