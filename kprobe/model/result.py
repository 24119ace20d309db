"""What kprobe found out about one candidate, and about a whole run."""

from typing import Literal

from msgspec import Struct

from kprobe.model.case import Case, Sizes
from kprobe.model.comparison import Comparison
from kprobe.model.coverage import FileCoverage
from kprobe.model.finding import Finding
from kprobe.model.options import DeviceName, Mode, Options
from kprobe.model.timing import Profile, Roofline, Timing
from kprobe.model.verdict import Verdict

SCHEMA_VERSION = 1


class FamilyCount(Struct, frozen=True):
    family: str
    kind: Literal["valid", "stretch"]
    passed: int = 0
    failed: int = 0
    refused: int = 0
    """Stretch cases that the candidate clearly declined."""
    skipped: int = 0
    """Cases that the reference itself could not answer."""


class Coverage(Struct, frozen=True):
    """What was tried, and what was not."""

    families: tuple[FamilyCount, ...] = ()
    mode: Mode = "eval"
    declared_sizes: Sizes = {}
    ran_declared_sizes: bool = False
    smaller_sizes: tuple[Sizes, ...] = ()
    """The reduced sizes that valid cases ran at, as the axes that differ."""
    repeated_calls: int = 0
    backward: bool = False
    not_checked: tuple[str, ...] = ()
    files: dict[str, FileCoverage] = {}
    """By their paths in the result's `sources`: those in which at least one kernel ran."""


class Provenance(Struct, frozen=True):
    """Who did the work."""

    kernels: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    replaced: tuple[str, ...] = ()
    """The reference's operators that the candidate does not call."""
    left: tuple[str, ...] = ()
    """The operators that the candidate leaves to PyTorch."""


class Differences(Struct, frozen=True):
    """The absolute differences from the reference, over all of an output's elements. None where it is not finite."""

    largest: float | None
    mean: float | None


class ErrorMap(Struct, frozen=True, omit_defaults=True):
    """An output as a matrix (leading dimensions by the last), pooled: each cell is its share of wrong elements."""

    output: str
    shape: tuple[int, ...]
    cells: tuple[tuple[float, ...], ...]
    differences: Differences | None = None


class Failure(Struct, frozen=True, omit_defaults=True):
    """The smallest case found that shows the fault."""

    case: Case
    description: str
    replay: str | None = None
    """The command that runs the stored case again."""
    error_map: ErrorMap | None = None
    inputs: tuple[str, ...] = ()
    """A line for each: its type, shape and layout, and its values or their range."""


class WorkloadResult(Struct, frozen=True):
    name: str
    verdict: Verdict
    ran_declared_sizes: bool
    timing: Timing | None = None
    roofline: Roofline | None = None
    is_ranked: bool = True
    """Whether it counts in the geometric mean."""
    largest_error: float | None = None
    """On its own input, where the problem states a tolerance or has a checker."""
    largest_relative_error: float | None = None

    @property
    def time(self) -> float | None:
        return (
            self.timing.sides["candidate"].device.median if self.timing and "candidate" in self.timing.sides else None
        )

    @property
    def speedup(self) -> float | None:
        """Over the reference."""
        return self.timing.speedups["eager"].median if self.timing and "eager" in self.timing.speedups else None

    @property
    def distance(self) -> float | None:
        """Its time over the least that the GPU's peaks allow."""
        limits = self.roofline
        if not (
            self.time and limits and limits.bytes and limits.peak_bytes_per_second and limits.peak_flops_per_second
        ):
            return None
        return self.time / max(limits.memory_floor, limits.compute_floor)


class GeometricMean(Struct, frozen=True):
    """Over the ranked workloads."""

    workloads: int
    time: float
    speedup: float | None = None
    distance: float | None = None


class Result(Struct, frozen=True, kw_only=True):
    candidate: str
    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    summary: str = ""
    """One sentence on why this is the verdict."""
    retryable: bool = False
    """Whether an `inconclusive` is the machine's fault, so that another try may tell."""
    reference: str | None = None
    device: DeviceName | None = None
    gpu: str | None = None
    """The name of the card or MIG slice that it ran on."""
    coverage: Coverage | None = None
    provenance: Provenance | None = None
    failure: Failure | None = None
    timing: Timing | None = None
    profile: Profile | None = None
    sources: dict[str, str] = {}
    """The candidate's files as they were judged, by path."""
    output: str = ""
    """The end of what the candidate and its build printed."""
    candidate_hash: str = ""
    reference_hash: str = ""
    libraries: dict[str, str] = {}
    """The SHA-256 of each prebuilt library that the candidate loaded, by file name."""
    seconds: float = 0.0
    fingerprint: str = ""
    """From `run`: a hash of all that the verdict rests on. Empty where that is not known, so `--resume` judges anew."""
    workloads: tuple[WorkloadResult, ...] = ()
    """Those that were reached, where the problem names any."""
    unreached_workloads: tuple[str, ...] = ()
    """The names of the others. The first failure ends the judging."""
    geometric_mean: GeometricMean | None = None
    phases: dict[str, float] = {}
    """The seconds that each check took, without the waits for a shared GPU."""
    gpu_phases: dict[str, dict[str, float]] = {}
    """The seconds for which each check had the GPU `alone`, and held its `memory`, weighted by the share held."""


class Environment(Struct, frozen=True, kw_only=True):
    device: DeviceName
    device_reason: str
    """Why this device was taken."""
    kprobe: str
    python: str
    torch: str
    compiler: str
    nvcc: str | None = None
    gpu: str | None = None
    """Where the machine's differ, each name once."""
    driver: str | None = None


class Run(Struct, frozen=True, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    started: str
    """ISO 8601, in UTC."""
    environment: Environment
    options: Options
    commit: str | None = None
    """Of the repository that it was started in, with `-dirty` if tracked files differed from it."""
    results: tuple[Result, ...] = ()
    comparison: Comparison | None = None
    """From `gate` and `compare`."""
    planned: tuple[str, ...] | None = None
    """The candidates that it set out to judge; empty if they are not known. None in the runs of release 0.1."""
    ended: str | None = None
    """When it came to its end, if it did."""
    unfinished: str | None = None
    """`unfinished: 3 of 5`, unless it is whole. Worked out whenever a run is read, as `damaged` is."""
    damaged: tuple[str, ...] = ()
    """A sentence on each stored line that cannot be read."""
