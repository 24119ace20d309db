import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kprobe.model.finding import Finding
from kprobe.report.text import render_findings
from tests.report.samples import HOSTILE


def render(source, line=1, column=1, message="bad", color=False, **fields):
    return render_findings(
        [Finding("KP1", "error", "a.py", line, column, message, **fields)], {"a.py": source}, color=color
    )


def test_a_finding_reads_like_a_compiler_s():
    assert render("\n" * 11 + "  best = x;\n", 12, 3, "a race", notes=("case: n=33",), help="wait") == (
        "error[KP1]: a race\n  --> a.py:12:3\n   |\n12 |   best = x;\n   |   ^^^^^^^^^\n"
        "   = case: n=33\n   = help: wait\n\n"
    )


@pytest.mark.parametrize(
    ("source", "column", "end_column", "marks"),
    [
        ("\tx = y", 6, None, "        ^"),
        ("日本 = 語語 + 1", 6, None, "       ^^^^"),
        ("e\u0301 = y", 6, None, "    ^"),
        ("\x1b = y", 5, None, "       ^"),
        ("f(a, b)", 2, 8, " ^^^^^^"),
        ("  f(a)", 1, None, "  ^^^^"),
        ("\ufeffab cd", 4, None, "   ^^"),
        ("ab", 99, None, "  ^"),
    ],
)
def test_the_marks_stand_under_their_text(source, column, end_column, marks):
    assert render(source, 1, column, end_column=end_column).split("\n")[4] == f"  | {marks}"


def test_lines_are_counted_as_python_counts_them():
    assert "3 | third" in render("a\x0cb\u2028c\r\nsecond\rthird", 3)


def test_a_long_line_is_cut_around_the_place():
    code, marks = render("a+" * 50_000 + "culprit" + "+b" * 50_000, 1, 100_001).split("\n")[3:5]
    assert len(code) < 160
    assert code.index("culprit") == marks.index("^^^^^^^")


def test_a_place_outside_the_source_shows_none():
    assert render("x", 5) == "error[KP1]: bad\n --> a.py:5:1\n\n"


def test_colour_adds_nothing_but_colour():
    coloured = render("x = 1", color=True, help="h")
    assert "\x1b[1;31m" in coloured
    assert re.sub(r"\x1b\[[\d;]+m", "", coloured) == render("x = 1", help="h")


@given(st.text() | st.just(HOSTILE) | st.just("##[error]"), st.integers(-1, 3), st.integers(-1, 4))
def test_a_candidate_s_text_steers_neither_a_terminal_nor_a_runner(text, line, column):
    finding = Finding("KP1", "note", text, line, column, text, help=text, notes=(text,))
    shown = render_findings([finding], {text: text}, color=False)
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]|##\[", shown)
    assert all(re.match(r"[-\d ]*(\||=|-->)", line) for line in shown.split("\n")[1:-2])


def test_the_renderers_of_lint_import_nothing_heavy():
    script = "import sys, kprobe.report.text, kprobe.report.sarif, kprobe.report.annotations; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"rich", "jinja2", "torch"} & set(loaded)
