"""What to judge, and how."""

from typing import Literal, get_args

from msgspec import Struct

DeviceName = Literal["cpu", "cuda"]
Arch = Literal["sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"]
Mode = Literal["eval", "train"]
Precision = Literal["float32", "float16", "bfloat16"]
Policy = Literal["any", "no-libraries", "all"]
"""How much a candidate must do itself: any operator; that, and not through a vendor library alone; every operator."""

MOST_CASES = 1_000_000
MOST_JOBS = 1024
MOST_SECONDS = 1e6


class Options(Struct, frozen=True, kw_only=True):
    fuzz: int = 100
    seed: int = 0
    device: Literal["auto", "cpu", "cuda"] = "auto"
    arch: Arch | None = None
    """The GPU that the emulator stands in for, which is then the device."""
    timeout: float = 60.0
    """Seconds for one call into the candidate."""
    deadline: float = 900.0
    """Seconds for one whole candidate."""
    strict: bool = False
    lint: bool = True
    jobs: int | None = None
    backward: bool = False
    atol: float | None = None
    rtol: float | None = None
    mode: Mode | None = None
    precision: Precision | None = None
    """Cast floating-point inputs and weights; by default they keep the reference's dtypes."""
    allow_tf32: bool = True
    own_weights: bool = False
    """Reject a candidate that is right with the reference's weights, but renames them and draws them otherwise."""
    policy: Policy = "any"
    require_sandbox: bool = False
    allow_unconfined: bool = False
    """Run a candidate even where nothing keeps it from the user's files."""
    timing: bool = True
    compile_baseline: bool = False
    cold_cache: bool = True
    entry: str | None = None
    """The name of the candidate's class. By default it is `ModelNew`, or `Model` in a file without one."""


def emulated_arch(options: Options, gpu_arch: str | None = None) -> str:
    """As a compute capability. Beside a GPU, the emulator follows that if it knows it."""
    own = f"sm_{(gpu_arch or '').replace('.', '')}"
    number = (options.arch or (own if own in get_args(Arch) else "sm_90")).removeprefix("sm_")
    return f"{number[:-1]}.{number[-1]}"


class Task(Struct, frozen=True, omit_defaults=True):
    """One candidate with its reference."""

    candidate: str
    reference: str
    rival: str | None = None
    """Another candidate for the same problem, timed in the same rounds as the side `rival`."""
    python_path: tuple[str, ...] = ()
    """Folders that the candidate imports from, such as a built package."""
    rival_python_path: tuple[str, ...] = ()
    edited_kernels: tuple[str, ...] = ()
    """Where a call launches several, a finding that has no line of its own points at one of these."""
    trusts_reference: bool = True
    """False where the reference is not the user's own, such as text from a transcript: it is confined too."""
