"""The action's main step: run kprobe, and hand its results to GitHub. Inputs arrive as environment variables."""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path


def main() -> None:
    out = Path(tempfile.mkdtemp(prefix="kprobe-", dir=os.environ["RUNNER_TEMP"]))
    command = os.environ["INPUT_COMMAND"]
    if command not in ("lint", "run", "gate"):
        sys.exit("::error::The input `command` must be lint, run or gate.")
    try:
        options = shlex.split(os.environ["INPUT_ARGS"])
    except ValueError as error:
        sys.exit(f"::error::The input `args` cannot be split into words: {error}.")
    paths = ["--", *filter(None, map(str.strip, os.environ["INPUT_PATHS"].splitlines()))]
    if command == "gate":
        options.append(f"--base={fetched(os.environ['INPUT_BASE'] or base_of_event())}")
    if command == "lint":
        status = lint(options, paths, out)
    else:
        status = judge([command, *options, "--out", str(out), *paths], out)
        set_output("builds", builds_digest())
    if (out / "kprobe.sarif").exists():
        set_output("report", str(out))
    else:
        print("::error title=kprobe::kprobe could not do its job. The log of this step says why.")
    set_output("exit-code", str(status))


def lint(options: list[str], paths: list[str], out: Path) -> int:
    def rendered(name: str) -> str:
        return capture("kprobe", "lint", *options, "--output-format", name, *paths)

    status = subprocess.call(["kprobe", "lint", *options, *paths])
    if status in (0, 1):
        print(rendered("github"), end="")
        (out / "kprobe.sarif").write_text(sarif := rendered("sarif"), encoding="utf-8")
        levels = [result["level"] for result in json.loads(sarif)["runs"][0]["results"]]
        counts = "".join(f"| {level} | {levels.count(level)} |\n" for level in ("error", "warning", "note"))
        append("GITHUB_STEP_SUMMARY", f"## kprobe lint\n\n| Severity | Findings |\n| --- | --- |\n{counts}")
    return status


def judge(arguments: list[str], out: Path) -> int:
    def rendered(name: str) -> str:
        return capture("kprobe", "report", str(out), "--output-format", name)

    status = subprocess.call(["kprobe", *arguments])
    if status in (0, 1) and (out / "index.html").exists():
        print(rendered("github"), end="")
        append("GITHUB_STEP_SUMMARY", rendered("markdown"))
        (out / "kprobe.sarif").write_text(rendered("sarif"), encoding="utf-8")
        (out / "junit.xml").write_text(rendered("junit"), encoding="utf-8")
    return status


def base_of_event() -> str:
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_text(encoding="utf-8"))
    if "pull_request" in event:
        # The checkout is a merge into the base branch's tip, which may be newer than the event says.
        header = capture("git", "cat-file", "commit", "HEAD").partition("\n\n")[0]
        parents = re.findall(r"(?m)^parent (\w+)", header)
        is_merge = parents[1:] == [event["pull_request"]["head"]["sha"]]
        return parents[0] if is_merge else event["pull_request"]["base"]["sha"]
    if "merge_group" in event:
        return event["merge_group"]["base_sha"]
    # The first push of a branch has only zeros before it.
    if event.get("before", "").strip("0"):
        return event["before"]
    return event.get("repository", {}).get("default_branch") or sys.exit("::error::Set the input `base`.")


def fetched(ref: str) -> str:
    """A checkout holds only the head by default. If the base cannot be fetched, the gate explains what to do."""
    if ref.startswith("-") or capture("git", "rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}"):
        return ref
    depth = ["--depth=1"] if capture("git", "rev-parse", "--is-shallow-repository").strip() == "true" else []
    if subprocess.call(["git", "fetch", "--quiet", "--no-tags", *depth, "origin", ref.removeprefix("origin/")]):
        return ref
    return capture("git", "rev-parse", "FETCH_HEAD").strip()


def builds_digest() -> str:
    """Builds are stored under their content's hash, so their names tell whether the cache has anything new."""
    cache = Path(os.environ.get("KPROBE_CACHE_DIR") or "~/.cache/kprobe").expanduser()
    names = sorted(str(path.relative_to(cache)) for path in cache.glob("*/*"))
    return hashlib.sha256("\n".join(names).encode()).hexdigest()[:16] if names else ""


def capture(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", errors="replace", check=False).stdout


def set_output(name: str, value: str) -> None:
    append("GITHUB_OUTPUT", f"{name}={value}\n")


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)


if __name__ == "__main__":
    main()
