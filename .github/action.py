"""The action's main step: run kprobe, and hand its results to GitHub. Inputs arrive as environment variables."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from runner import annotate, append, capture, set_output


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
        options.append(f"--base={os.environ['BASE']}")
        options += ["--allow-unjudged"] * (os.environ["INPUT_ALLOW_UNJUDGED"] == "true")
    if command == "lint":
        status = lint(options, paths, out)
    else:
        status = judge([command, *options, "--out", str(out), *paths], out)
        set_output("builds", builds_digest())
    if (out / "kprobe.sarif").exists():
        set_output("report", str(out))
    else:
        annotate("error", "kprobe could not do its job. The log of this step says why.")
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
    if not (out / "index.html").exists():
        return status
    # A gate that could not judge a change has still run to its end, and its report says what stood in the way.
    obstacle = status == 2 and (json.loads(rendered("json") or "{}").get("comparison") or {}).get("obstacle")
    if obstacle:
        annotate("error", obstacle)
    if status in (0, 1) or obstacle:
        print(rendered("github"), end="")
        append("GITHUB_STEP_SUMMARY", rendered("markdown"))
        (out / "kprobe.sarif").write_text(rendered("sarif"), encoding="utf-8")
        (out / "junit.xml").write_text(rendered("junit"), encoding="utf-8")
    return status


def builds_digest() -> str:
    """Builds are stored under their content's hash, so their names tell whether the cache has anything new."""
    cache = Path(os.environ.get("KPROBE_CACHE_DIR") or "~/.cache/kprobe").expanduser()
    names = sorted(str(path.relative_to(cache)) for path in cache.glob("*/*"))
    return hashlib.sha256("\n".join(names).encode()).hexdigest()[:16] if names else ""


if __name__ == "__main__":
    main()
