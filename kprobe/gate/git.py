"""Read a repository's revisions without writing to it or to its working tree."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kprobe.model.errors import KprobeError

_SUBMODULE_MODE = "160000"


@dataclass(frozen=True)
class Repository:
    root: Path

    @classmethod
    def around(cls, folder: Path) -> "Repository":
        return cls(Path(cls(folder)._git("rev-parse", "--show-toplevel").removesuffix("\n")).resolve())

    def resolve(self, ref: str) -> str:
        """The commit that a ref names."""
        if not ref.startswith("-") and (commit := self._find(ref)):
            return commit
        if self._git("rev-parse", "--is-shallow-repository").strip() == "true":
            raise KprobeError(
                f"the base `{ref}` is not in this shallow clone: fetch it with `git fetch --unshallow`, "
                "or with `fetch-depth: 0` in actions/checkout."
            )
        raise KprobeError(f"the base `{ref}` is not a commit of the repository at {self.root}: {self._advice(ref)}.")

    def present_commit(self) -> str | None:
        """As `git describe --dirty` marks it."""
        is_dirty = self._git("--no-optional-locks", "status", "--porcelain", "-uno")
        return commit + "-dirty" * bool(is_dirty) if (commit := self._find("HEAD")) else None

    def fork_point(self, ref: str) -> str | None:
        """Where the working tree left a branch that has moved on since. A tag or a hash means just that commit."""
        name = self._git("rev-parse", "--symbolic-full-name", ref, check=False)
        if not name.startswith(("refs/heads/", "refs/remotes/")):
            return None
        fork = self._git("merge-base", tip := self._find(ref), "HEAD", check=False).strip()
        # An older commit with no work of its own would be compared with itself.
        is_idle = fork == self._find("HEAD") and not self._git("--no-optional-locks", "status", "--porcelain", "-uno")
        return fork if fork and fork != tip and not is_idle else None

    def _advice(self, ref: str) -> str:
        if not self._find("HEAD"):
            return "it has none yet, so commit a first version"
        if self._find(f"origin/{ref}"):
            return f"try `origin/{ref}`"
        branches = self._git("branch", "--format=%(refname:short)", "--sort=-committerdate").splitlines()[:3]
        return "try " + " or ".join(f"`{name}`" for name in (*branches, "HEAD") if not name.startswith("("))

    def export(self, commit: str, target: Path) -> None:
        """Write a commit's files, and its submodules'. `git archive` would leave out the `export-ignore` ones."""
        target.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="kprobe-index-") as scratch:
            index = Path(scratch) / "index"
            self._git("read-tree", commit, index=index)
            self._git("checkout-index", "--all", f"--prefix={target}/", index=index)
            entries = self._git("ls-files", "--stage", "-z", index=index).split("\0")
        for entry in entries:
            if entry.startswith(_SUBMODULE_MODE):
                details, _, name = entry.partition("\t")
                if (self.root / name / ".git").exists():
                    self._export_submodule(name, details.split()[1], target / name)

    def files(self) -> Iterator[Path]:
        """The working tree's files that git does not ignore, from the root."""
        names = self._git("ls-files", "--cached", "--others", "--exclude-standard", "-z").split("\0")
        for name in dict.fromkeys(filter(None, names)):
            path = self.root / name
            if path.is_symlink() or path.is_file():
                yield Path(name)
            elif (path / ".git").exists():
                yield from (name / inner for inner in Repository(path).files())

    def copy_working_tree(self, target: Path) -> None:
        for name in self.files():
            try:
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(self.root / name, target / name, follow_symlinks=False)
            except OSError as error:
                raise KprobeError(f"cannot copy {name} to build it: {error.strerror}.") from error

    def _export_submodule(self, name: str, commit: str, target: Path) -> None:
        submodule = Repository(self.root / name)
        if not submodule._find(commit):
            raise KprobeError(f"the submodule {name} lacks the base's commit {commit[:12]}: run `git fetch` in it.")
        submodule.export(commit, target)

    def _find(self, ref: str) -> str:
        return self._git("rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}", check=False).strip()

    def _git(self, *arguments: str, index: Path | None = None, check: bool = True) -> str:
        # A hook's variables would point every command at the hook's repository and index.
        environment = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_INDEX_FILE")}
        environment |= {"GIT_INDEX_FILE": str(index)} if index else {}
        command = ["git", "-c", "core.splitIndex=false", "-c", "core.fsmonitor=false", *arguments]
        try:
            done = subprocess.run(command, cwd=self.root, env=environment, capture_output=True, check=False)
        except FileNotFoundError as error:
            raise KprobeError("the gate needs git, and there is none on PATH.") from error
        if check and done.returncode:
            raise KprobeError(f"git cannot read {self.root}: {_cause(done.stderr.decode(errors='replace'))}.")
        return os.fsdecode(done.stdout)


def _cause(complaint: str) -> str:
    cause = complaint.strip().partition("\n")[0].removeprefix("fatal: ").rstrip(".")
    # The refusal of another user's repository, as in a container, has its remedy on a later line.
    cure = re.search(r"git config --global --add safe\.directory .+", complaint)
    return f"{cause}. If you trust its owner, run `{cure[0]}`" if cure else cause
