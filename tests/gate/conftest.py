import os
import subprocess
from pathlib import Path

import pytest


class Checkout:
    """A scratch repository, and the current folder."""

    def __init__(self, root):
        self.root = root
        root.mkdir()
        self.git("init", "-q", "-b", "main")

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "protocol.file.allow=always"]
        return subprocess.run(
            ["git", *identity, *arguments], cwd=self.root, check=True, capture_output=True, text=True
        ).stdout.strip()

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        self.write({name: text.replace(old, new)})

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-qm", "A step", "--allow-empty")
        return self.git("rev-parse", "HEAD")

    def snapshot(self):
        return {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file()}

    def beside(self, name):
        return Checkout(self.root.parent / name)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.chdir((made := Checkout(tmp_path / "work tree")).root)
    return made


@pytest.fixture
def row_means():
    """A CSR problem with a correct kernel, as files to commit."""
    data = Path(__file__).parent / "data"
    return {f"{kind}s/row_mean.py": (data / f"{kind}.py").read_text() for kind in ("candidate", "reference")}
