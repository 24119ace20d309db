"""What a judge and a worker say to each other. A `Tree` is followed on the channel by its storages."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from kprobe.model.coverage import LineState
from kprobe.model.extension import BuildRequest, Line
from kprobe.model.fault import Fault
from kprobe.model.options import DeviceName, Mode, Precision
from kprobe.model.problem import EntryPoints, Implementation, Problem, Submission
from kprobe.model.weights import WeightInfo
from kprobe.sandbox import Policy
from kprobe.wire.tree import Tree

Microseconds = Annotated[float, Meta(ge=0, le=1e12)]


class Message(Struct, tag=True, omit_defaults=True):
    pass


class Setup(Message):
    """Confine the worker and start its device. No code of the candidate's runs yet."""

    device: DeviceName
    gpu: str | None
    runtime_library: str
    policy: Policy
    scratch: str
    triton_cache: str
    """Shared by the workers of one candidate, so that a new one need not compile again."""
    emulated_arch: int
    """As in sm_90."""


class Import(Message):
    implementation: Implementation
    path: str
    text: str
    reference_path: str
    reference_text: str
    entry_points: EntryPoints
    python_path: tuple[str, ...] = ()
    tf32: bool = False
    module_places: dict[str, tuple[str, ...]] = {}
    """Where the modules of its own project are."""
    tuned: dict[str, int] = {}
    """For each autotuned kernel, which of its configurations an earlier worker chose."""
    companions: tuple[str, ...] = ()

    @classmethod
    def of(cls, implementation: Implementation, own: Submission, problem: Problem, **settings: Any) -> "Import":
        texts = str(own.path), own.text, str(problem.reference.path), problem.reference.text
        settings["companions"] = tuple(map(str, own.companions))
        return cls(
            implementation, *texts, problem.entry_points, own.python_path, module_places=own.library.places, **settings
        )


class ConstructOptions(Struct, frozen=True):
    seed: int
    mode: Mode
    precision: Precision | None
    at_declared_size: bool = True
    rewinds: bool = False
    """Put the model back into its first state before each call."""
    kept_draws: str = ""


class Construct(Message):
    """`arguments` holds the constructor's arguments, and the reference's globals that differ at these sizes."""

    arguments: Tree
    construct_options: ConstructOptions


class Adopt(Message):
    """Move the new model to the device."""


class SetWeights(Message):
    """Through `load_state_dict`. The reply's remarks are the names that the model did not take."""

    weights: Tree


class ListUnloaded(Message):
    """The reply's remarks are the tensors that the model holds, and that its last new weights left as they were."""


class Load(Message):
    """Keep a list of inputs. Calls get copies of it."""

    slot: int
    inputs: Tree


class Unload(Message):
    """Drop every input and output."""


class OpenIpcBuffer(Message):
    handle: bytes


class Patch(Struct, frozen=True):
    """New values for a few elements of one contiguous input, for one call."""

    input: int
    positions: tuple[int, ...]
    values: tuple[float, ...]


class CallRequest(Message):
    """One call of the model. Whether its result will be checked is decided only afterwards."""

    slot: int = 0
    patches: tuple[Patch, ...] = ()
    same_buffers: bool = False
    continues: bool = False
    """Keep what the last call left in a model that is otherwise rewound."""
    poison: int | None = None
    """Fill unwritten memory with this word, and guard the edges of new tensors."""
    cold_cache: bool = False
    head_start: bool = False
    """Keep the device busy while the host queues the call, so that device time holds no launch latency."""
    trace: bool = False
    skip_launches: bool = False
    profile: bool = False
    as_written: bool = False
    """`torch.compile` does nothing, as in every call whose operators are watched."""
    hold_milliseconds: int = 10
    """For how long a profiled call's stream is held up, so that work which does not wait for it shows."""
    gradients: bool = False
    writable: tuple[int, ...] = ()
    """Inputs that may be changed in place although they need gradients, which autograd forbids for a leaf."""
    label: str = "check"
    most_steps: int = 0
    """The emulator gives up on a call that would take more, unless this is 0."""
    outlives_the_cut: bool = False
    """The host code then goes on, with half a result."""
    edges_only: bool = False
    """The emulator runs only the first and the last blocks of each launch."""
    result: Literal["drop", "hold", "check_held"] = "drop"
    """A result can be held, as a caller might, to see whether later calls leave it alone."""
    configuration: int | None = None
    """The index of the one that every autotuned kernel is to take, where it has that one and could choose it."""
    poisoned_loads: tuple[Line, ...] | None = None
    """With `poison`, the lines of the Triton loads without `other` whose masked lanes get it. None means all."""


class CallLarge(Message):
    """One call on the first slot's inputs with their rows repeated. `Fetch` then gives the last copy's result."""

    copies: int
    grown: tuple[int, ...]
    indexed: dict[int, int]
    poison: int
    most_steps: int


class Backward(Message):
    """Propagate these gradients from the last call's floating-point outputs. `Fetch` then gives the gradients."""

    upstream: Tree
    poison: int | None = None
    is_repeated: bool = False
    """Another forward pass comes first, and the gradients are those of a second backward pass."""
    poisoned_loads: tuple[Line, ...] | None = None
    skip_launches: bool = False


class StartProfiler(Message):
    """Pay for the profiler's first start, which takes seconds and needs no turn on the GPU."""


class MeasurePeaks(Message):
    """Only for the reference's worker, which is trusted and has the GPU open already."""


class Fetch(Message):
    """The last call's result, or as the call left them: the input at a position, or the buffers of some names."""

    part: int | tuple[str, ...] | None = None


class Settle(Message):
    """Wait a moment for threads that the last call left running."""


Request = (
    Setup
    | Import
    | Construct
    | Adopt
    | SetWeights
    | ListUnloaded
    | Load
    | Unload
    | OpenIpcBuffer
    | CallRequest
    | CallLarge
    | Backward
    | Fetch
    | Settle
    | StartProfiler
    | MeasurePeaks
)


class Done(Message):
    remarks: tuple[str, ...] = ()


class Imported(Message):
    libraries: tuple[str, ...] = ()
    """Prebuilt libraries that it loaded from the candidate's own folders."""
    tampered: tuple[str, ...] = ()


class Constructed(Message):
    weights: list[WeightInfo]
    has_loader: bool = False
    """Whether `load_state_dict` runs code of the model's own."""
    written: tuple[int, ...] = ()
    """The inputs that its schema declares as written, if it is a `torch.library` operator."""


class Raised(Message):
    """The candidate's code raised."""

    kind: str
    message: str
    line: Line | None = None
    deliberate: bool = False
    """It reads as a refusal: a failed check or assertion, or a `raise` of the candidate's own."""
    missing_module: str | None = None
    package: str | None = None
    """The installed package whose code raised it."""
    importing: str | None = None
    denied_path: str | None = None
    from_build: bool = False
    needs_real_gpu: bool = False
    out_of_shared_resources: bool = False
    """The GPU's memory ran out because other processes hold it."""


class Image(Struct, frozen=True):
    """A tensor that is `scale * other + shift`."""

    scale: float
    shift: float
    of: str
    few_values: bool = False
    """Any two values lie on a line, so such a fit can bear out a suspicion but not raise one."""

    @property
    def is_copy(self) -> bool:
        return (self.scale, self.shift) == (1, 0)


class ProvenanceTrace(Struct, frozen=True):
    operators: tuple[str, ...]
    products: tuple[Image | None, ...]
    """For each tensor that kernels wrote and that was then used: what it merely copies or rescales, if anything."""
    outputs: tuple[Image | None, ...]
    """For each output: the result that it repeats from the traced call before, whose launches were skipped."""
    has_foreign_tensors: bool = False
    """Whether it used memory that no PyTorch operator of this call had made, such as CuPy's."""


Held = int | Literal["gradient", "output"]
"""An input by its position, the incoming gradient, or the call's output."""


class Called(Message):
    launches: int = 0
    kernels: tuple[str, ...] = ()
    defines_kernels: bool = False
    """Whether it has kernels that no build shows, such as Triton's, launched or not."""
    tuned: dict[str, int] = {}
    raised: Raised | None = None
    faults: tuple[Fault, ...] = ()
    device_lost: bool = False
    changed_inputs: tuple[int, ...] = ()
    returned_inputs: tuple[int, ...] = ()
    """Those of the changed ones that the result lies in."""
    tampered: tuple[str, ...] = ()
    lazy: str | None = None
    unjoined: bool = False
    tf32: bool = False
    device_time: Microseconds | None = None
    wall_time: Microseconds | None = None
    overhang: Microseconds | None = None
    """How long the device stayed busy after the current stream had finished."""
    trace: ProvenanceTrace | None = None
    profile: str | None = None
    """A Chrome trace."""
    profile_is_too_long: bool = False
    allocations: int = 0
    """On a GPU. PyTorch makes about one for each operator."""
    steps: Annotated[int, Meta(ge=0)] = 0
    """The emulator's effort; an estimate if it gave up."""
    ends_with_launch: bool = False
    """Under a limit on steps: no PyTorch operator ran after its first launch."""
    overwrote_result: bool = False
    overwrote: tuple[Held, ...] = ()
    """What a backward pass has changed that its caller may still hold."""
    left_error: bool = False
    """A launch failed, and the candidate did not fetch the error."""
    undefined_loads: tuple[Line, ...] = ()
    """The lines of Triton loads without `other` that had masked lanes."""
    definitions: dict[str, Line] = {}
    """Where each of its Python kernels is defined that it has launched."""
    lines: tuple[tuple[Line, LineState], ...] = ()
    """What the emulator has learnt of the lines of Python kernels since the last reply."""
    configurations: Annotated[int, Meta(ge=0, le=100_000)] = 0
    """The most that any of its autotuned kernels has."""
    forced: tuple[tuple[Line, str], ...] = ()
    """The line of each kernel that took the configuration which was asked for, and that configuration."""


class Fetched(Message):
    value: Tree | None
    obstacle: str | None = None
    """What the result holds in place of plain data."""


class Peaks(Message):
    bytes_per_second: float
    flops_per_second: dict[str, float]
    """By the precision of the matrix product: `tf32`, `float8`, or a dtype's name. Only those that the GPU has."""
    cache_bytes: int
    """The size of the L2 cache."""
    cache_bytes_per_second: float
    multiprocessors: int


class BuildWanted(Message):
    """May come before any reply. The judge answers with a `BuildOutcome`."""

    request: BuildRequest


class Compiling(Message):
    """May come before any reply. The worker needs no GPU until it sends `Done`, and then waits for the judge's."""


class BuildForeseen(Message):
    """May come before any reply, and gets no answer. It will be wanted after others."""

    request: BuildRequest


class Trouble(Message):
    """The worker's own code failed."""

    message: str
