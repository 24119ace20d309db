import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from kprobe.build.cache import Cache, key_of
from kprobe.cli import main
from kprobe.model.errors import KprobeError


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KPROBE_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("KPROBE_CACHE_GB", "0.000002")
    cache = Cache()
    cache.create()
    return cache


def add(cache, name, *, last_used=None):
    entry = cache.obtain("builds", key_of(name), lambda folder: (folder / "file").write_bytes(bytes(1000)))
    if last_used is not None:
        os.utime(entry, (last_used, last_used))
    return entry


def test_of_many_who_ask_at_once_one_fills(cache):
    fills, everyone_asks = [], threading.Barrier(6)

    def ask(_):
        everyone_asks.wait()
        return cache.obtain("builds", key_of("a"), lambda folder: fills.append((folder / "file").write_text("x")))

    with ThreadPoolExecutor(6) as pool:
        assert [(entry / "file").read_text() for entry in pool.map(ask, range(6))] == ["x"] * 6
    assert len(fills) == 1


def test_a_killed_filler_leaves_no_entry_and_no_lock(cache):
    script = (
        "import os; from kprobe.build.cache import Cache, key_of\n"
        "Cache().obtain('builds', key_of('a'), lambda to: ((to / 'half').touch(), os.kill(os.getpid(), 9)))"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -9
    assert cache.find("builds", key_of("a")) is None
    assert [file.name for file in add(cache, "a").iterdir()] == ["file"]
    (abandoned,) = (cache.root / "partial").iterdir()
    os.utime(abandoned, (0, 0))
    cache.trim()
    assert not abandoned.exists()


def test_trimming_removes_what_was_unused_for_longest(cache):
    oldest, old, newer, revived = (
        add(cache, name, last_used=time) for name, time in zip("abcd", (2, 3, 4, 1), strict=True)
    )
    add(cache, "d")
    cache.trim()
    assert [entry.exists() for entry in (oldest, old, newer, revived)] == [False, False, True, True]


def test_trimming_spares_what_may_be_about_to_be_loaded(cache):
    entries = [add(cache, name) for name in "abcd"]
    cache.trim()
    assert all(entry.exists() for entry in entries)


def test_the_command_shows_and_clears_only_the_cache(cache):
    entry = add(cache, "a")
    foreign = cache.root / "builds" / "release"
    foreign.mkdir()
    assert "1 extensions" in CliRunner().invoke(main, ["cache"]).output
    cleared = json.loads(CliRunner().invoke(main, ["cache", "--clear", "--output-format", "json"]).output)
    assert (cleared["freed_bytes"], cleared["bytes"]) == (1000, 0)
    assert foreign.exists() and not entry.exists()


def test_a_bad_setting_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("KPROBE_CACHE_DIR", str(tmp_path / "file"))
    with pytest.raises(KprobeError, match="KPROBE_CACHE_DIR"):
        Cache().create()
    monkeypatch.setenv("KPROBE_CACHE_GB", "lots")
    with pytest.raises(KprobeError, match="KPROBE_CACHE_GB"):
        Cache()
