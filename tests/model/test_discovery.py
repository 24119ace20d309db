import sys
from pathlib import Path

import pytest

from kprobe.model.discovery import find_files, find_reference
from kprobe.model.errors import KprobeError


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def files(*names):
        for name in names:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).touch()
        return [Path(name) for name in names]

    return files


@pytest.mark.parametrize(
    ("candidate", "references", "winner", "losers"),
    [
        ("candidates/a.py", None, "candidates/reference.py", ["references/a.py"]),
        ("candidates/a.py", None, "references/a.py", []),
        ("candidates/a/b.py", None, "references/a.py", ["references/b.py"]),
        ("project/candidates/a/b.py", None, "project/references/a.py", []),
        ("candidates/a.py", "other", "other/a.py", ["references/a.py"]),
        ("run/level_1_problem_19_sample_0_kernel.py", "kb", "kb/level1/19_ReLU.py", ["kb/level1/1_Square.py"]),
    ],
)
def test_the_first_reference_that_exists_wins(make, candidate, references, winner, losers):
    make(candidate, winner, *losers)
    found = find_reference(Path(candidate), None, references and Path(references))
    assert found.resolve() == Path(winner).resolve()


def test_a_named_reference_wins_and_must_exist(make):
    candidate, _, named = make("a.py", "reference.py", "named.py")
    assert find_reference(candidate, named) == named
    with pytest.raises(KprobeError, match="gone"):
        find_reference(candidate, Path("gone.py"))


def test_a_file_is_not_its_own_reference(make):
    assert find_reference(*make("references/a.py")) is None


def test_a_folder_gives_each_candidate_once_and_nothing_else(make):
    make("c/b.py", "c/a/k.py", "c/a/reference.py", "c/.hidden/x.py", "c/env/pyvenv.cfg", "c/env/x.py", "c/notes.md")
    assert find_files([Path("c"), Path("c/b.py")], [".py"]) == [Path("c/a/k.py"), Path("c/b.py")]


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="there, it is reported as a file that cannot be read")
def test_a_loop_of_links_is_named(tmp_path):
    (tmp_path / "loop.py").symlink_to("loop.py")
    with pytest.raises(KprobeError, match=r"loop\.py is a link that leads back"):
        find_files([tmp_path], [".py"])
