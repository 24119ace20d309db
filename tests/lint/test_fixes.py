"""`--fix` and `--diff` touch only the bytes of the fix."""

import codecs
import errno
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from kprobe.cli import main

FILE = Path("my helper.py")
BEFORE, ADDED, AFTER = "# é\n", "import math\n", "size = math.pi\nprint(size)"
# cp932 spells this character in two ways, and encodes it as the other.
SPELLINGS = {
    "mixed endings": (b"# one\n# two\r", b"import math\r\n", b"size = math.pi\r\nprint(size)\n"),
    "cp932": (b"# coding: cp932\n# \x87\x90\n", b"import math\n", b"size = math.pi  # \x87\x90\n"),
    "CRLF": tuple(part.replace("\n", "\r\n").encode() for part in (BEFORE, ADDED, AFTER)),
    "a mark": (codecs.BOM_UTF8, ADDED.encode(), AFTER.encode()),
    "cp1252": tuple(part.encode("cp1252") for part in ("# coding: cp1252\n" + BEFORE, ADDED, AFTER)),
    "UTF-16": tuple(part.encode("utf-16-be") for part in ("\ufeff" + BEFORE, ADDED, AFTER)),
}
FAULTY, FIXED = (BEFORE + AFTER).encode(), (BEFORE + ADDED + AFTER).encode()


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FILE.write_bytes(FAULTY)


def lint(*arguments, **options):
    return CliRunner().invoke(main, ["lint", *map(str, arguments)], catch_exceptions=False, **options)


@pytest.mark.parametrize(("before", "added", "after"), SPELLINGS.values(), ids=SPELLINGS)
def test_a_fix_leaves_the_other_bytes(before, added, after):
    FILE.write_bytes(before + after)
    piped = lint("-", "--stdin-filename", FILE, "--fix", input=before + after).stdout_bytes
    assert lint(FILE, "--fix").exit_code == 0
    assert FILE.read_bytes() == piped == before + added + after
    assert list(Path().iterdir()) == [FILE]


@pytest.mark.skipif(not shutil.which("patch"), reason="needs patch")
@pytest.mark.parametrize(("before", "added", "after"), SPELLINGS.values(), ids=SPELLINGS)
def test_the_diff_applies(before, added, after):
    FILE.write_bytes(before + after)
    subprocess.run(["patch", "-p0", "--batch"], input=lint(FILE, "--diff").stdout_bytes, check=True)
    assert FILE.read_bytes() == before + added + after


_PARTS = st.lists(st.sampled_from(["a", "é", "語", "😀", "a\r", "\r\n", "a\n"])).map("".join)


@given(_PARTS, _PARTS, _PARTS, st.sampled_from(["utf-8", "utf-16-le", "utf-32-be"]))
def test_any_stretch_is_found_among_the_bytes(kept, removed, rest, encoding):
    from kprobe.lint.saving import with_changes
    from kprobe.source.text import decode

    start, stop = (len(decode(text.encode())) for text in (kept, kept + removed))
    old, new = (f"\ufeff{kept}{middle}{rest}".encode(encoding) for middle in (removed, ";"))
    assert with_changes(FILE, old, [[(start, stop, ";")]], decode(new)) == new


def test_the_file_keeps_its_owner_mode_and_links():
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        os.chown(FILE, 4321, 4321)
    FILE.chmod(0o640)
    os.link(FILE, "twin.py")
    before = FILE.stat()
    assert lint(FILE, "twin.py", "--fix").exit_code == 0
    assert FILE.stat()[:6] == before[:6]
    assert Path("twin.py").read_bytes() == FIXED


@pytest.mark.parametrize("limit", [4, len(FAULTY) + 4], ids=["of the copy", "of the file"])
def test_a_write_that_fails_loses_nothing(limit):
    resource = pytest.importorskip("resource")
    lint(FILE, "--diff")  # all is imported before the limit holds
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
    try:
        done = lint(FILE, "--fix")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert done.exit_code == 2 and "unchanged" in done.stderr
    assert FILE.read_bytes() == FAULTY and list(Path().iterdir()) == [FILE]


def test_where_the_old_bytes_cannot_be_put_back_their_copy_is_named(monkeypatch):
    def fail_for_the_file(descriptor):
        if os.path.samestat(os.fstat(descriptor), FILE.stat()):
            raise OSError(errno.EIO, "the disk is failing")

    monkeypatch.setattr(os, "fsync", fail_for_the_file)
    done = lint(FILE, "--fix")
    (copy,) = Path().glob("*.orig")
    assert done.exit_code == 2 and copy.name in done.stderr and copy.read_bytes() == FAULTY
