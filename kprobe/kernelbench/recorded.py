"""What KernelBench left in a run folder."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from kprobe.model.errors import KprobeError

RESULTS_FILE = "eval_results.json"
_PRECISION = re.compile(r"""^precision:[ \t]*["']?(\w+)""", re.MULTILINE)


class Recorded(msgspec.Struct):
    compiled: bool
    correctness: bool
    sample_id: int = 0
    metadata: dict[str, Any] | None = None

    @property
    def outcome(self) -> str:
        return "correct" if self.correctness else "incorrect" if self.compiled else "not compiled"


def read_recorded(folder: Path) -> dict[tuple[int, int], Recorded]:
    """By problem and sample. Older runs hold one entry for a problem, and newer ones a list."""
    file = folder / RESULTS_FILE
    try:
        # Python's reader takes what Python's writer gave: NaN, and any Unicode encoding.
        problems = msgspec.convert(json.loads(file.read_bytes()), dict[int, Recorded | list[Recorded]], str_keys=True)
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise KprobeError(f"cannot read {file}: {error}.") from error
    return {
        (problem, entry.sample_id): entry
        for problem, entries in problems.items()
        for entry in (entries if isinstance(entries, list) else [entries])
    }


def is_ours(folder: Path) -> bool:
    """Whether the folder has no results but kprobe's."""
    with suppress(KprobeError):
        return all("kprobe" in (entry.metadata or {}) for entry in read_recorded(folder).values())
    return False


def asked_precision(folder: Path) -> str:
    """What the model was told to write for."""
    with suppress(OSError):
        if match := _PRECISION.search((folder / "generation_config.yaml").read_text("utf-8-sig", "replace")):
            return match[1]
    return "fp32"
