"""A write that fails leaves nothing that the next try would take for finished."""

import errno
import os
import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

from kprobe.cli import main
from kprobe.model.case import Case
from kprobe.model.case_store import CaseStore
from kprobe.model.drafts import create_file
from kprobe.model.errors import KprobeError
from kprobe.model.options import Options, Task
from kprobe.model.store import RunStore, write_whole
from tests.report.samples import make_run

CODE = "class ModelNew:\n    pass\n"
REFERENCE = "class Model:\n    pass\ndef get_inputs():\n    return []\n" + "# a long file\n" * 20


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def full_disk():
    """Room for 100 bytes in each file."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def files(folder="."):
    return {str(path): path.read_text() for path in Path(folder).rglob("*") if path.is_file()}


def test_init_completes_on_the_second_try():
    with full_disk():
        failed = CliRunner().invoke(main, ["init"])
    assert failed.exit_code == 2 and "masked_mean.py: File too large" in failed.stderr
    assert files() == {}
    assert CliRunner().invoke(main, ["init"]).stdout.count("created") == 4


def test_extract_leaves_no_candidate_without_its_reference():
    Path("a.md").write_text(f"user\n```\n{REFERENCE}```\nassistant\n```python\n{CODE}```\n")
    with full_disk():
        assert CliRunner().invoke(main, ["extract", "a.md"]).exit_code == 2
    assert list(Path("extracted").iterdir()) == []
    assert CliRunner().invoke(main, ["extract", "a.md"]).exit_code == 0
    written = files("extracted")
    assert written.pop("extracted/a/.untrusted-reference")
    assert written == {"extracted/a/candidate.py": CODE, "extracted/a/reference.py": REFERENCE}


def test_replies_of_one_name_keep_their_folders():
    replies = []
    for number in range(3):
        Path(str(number)).mkdir()
        replies.append(f"{number}/a.md")
        Path(replies[-1]).write_text(f"```python\n{CODE}# {number}\n```\n")
    for order in (replies, replies[::-1]):
        CliRunner().invoke(main, ["extract", *order])
        assert files("extracted") == {
            f"extracted/{name}/candidate.py": f"{CODE}# {number}\n" for number, name in enumerate(["a", "a-2", "a-3"])
        }


@pytest.mark.parametrize(
    "write",
    [
        lambda: CaseStore(Path()).keep(Task("a.py", "b.py"), Case("values/normal", "valid", 0), Options()),
        lambda: RunStore(Path()).begin(make_run()),
        lambda: write_whole(Path("file"), bytes(200)),
    ],
    ids=["case", "run", "copy"],
)
def test_nothing_stored_is_left_in_part(write):
    with pytest.raises((KprobeError, OSError), match="File too large"), full_disk():
        write()
    assert files() == {}


def test_a_file_system_without_hard_links_will_do(monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    assert [create_file(Path("file"), data) for data in (b"first", b"second")] == [True, False]
    assert files() == {"file": "first"}
