"""A problem and a candidate as plain data, whichever format they came in."""

from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from kprobe.model.operators import Mutable
from kprobe.model.options import Options, Precision

Implementation = Literal["candidate", "eager", "compiled"]
Constant = bool | int | float | str | tuple[int, ...]


class EntryPoints(Struct, frozen=True):
    """The names under which a format keeps each part. All but the candidates are the reference's globals."""

    reference: str
    candidates: tuple[str, ...]
    """The first of these that a candidate's file defines itself is judged."""
    inputs: str
    """A function that returns the arguments of one call."""
    init_inputs: str | None = None
    """A function that returns a constructor's arguments. Without it, both sides are functions, not modules."""
    caller: str | None = None
    """`caller(function, *arguments)` calls a candidate whose signature is not the reference's."""
    checker: str | None = None
    """`checker(arguments, answer)` says what is wrong with an answer, or returns None."""
    has_buffers: bool = False
    """Whether some arguments may only describe room for a result, as in `kprobe.wire.buffers`."""
    modules: tuple[str, ...] = ()
    """Those that the problem gives a candidate to import."""

    @property
    def makers(self) -> tuple[str, ...]:
        return (self.inputs, self.init_inputs) if self.init_inputs else (self.inputs,)

    def choosing(self, entry: str | None) -> "EntryPoints":
        """With the candidate that the user has named, if any."""
        return replace(self, candidates=(entry,)) if entry else self


class StatedTolerance(Struct, frozen=True):
    """An element may be off by `atol + rtol * |expected|`."""

    atol: float = 0.0
    rtol: float = 0.0
    matched_share: float = 1.0
    """Of each tensor's elements, the share that must be."""
    largest_error: float | None = None
    takes_the_larger: bool = False
    """The bound is the larger of the two terms, and not their sum."""
    refuses_zeros: bool = False
    by_dtype: dict[str, tuple[float, float]] = {}
    """In place of `atol` and `rtol`. It says nothing of a type that is not listed."""

    def bounds(self, dtype: str) -> tuple[float, float] | None:
        return self.by_dtype.get(dtype) if self.by_dtype else (self.atol, self.rtol)


class Workload(Struct, frozen=True):
    """One declared size of a problem."""

    name: str = ""
    values: dict[str, Constant] = {}
    """Each goes to the parameter of that name of the inputs' function, and replaces the value of that name."""
    tolerance: StatedTolerance | None = None
    is_ranked: bool = True
    """Whether its time counts in the geometric mean."""


class Library(Struct, frozen=True):
    """The part of its own project that a file imports."""

    places: dict[str, tuple[str, ...]] = {}
    """Where each top-level module is: `ModulePlaces`."""
    modules: tuple[Path, ...] = ()
    """The Python files that import statements lead to."""
    files: tuple[Path, ...] = ()
    """Every file of those packages that a worker may read."""
    readable: tuple[str, ...] = ()
    """The files and folders to grant for that."""
    others: frozenset[str] = frozenset()
    """The imported names that the project does not supply."""


class Submission(Struct, frozen=True):
    """A Python module, with all that a worker may read beside it."""

    path: Path
    text: str
    python_path: tuple[str, ...] = ()
    companions: tuple[Path, ...] = ()
    library: Library = Library()


class OperatorTerms(Struct, frozen=True):
    """What a library says of its own operator."""

    backward: bool = False
    precision: Precision | None = None
    mutates: tuple[Mutable, ...] = ()


class Problem(Struct, frozen=True):
    reference: Submission
    entry_points: EntryPoints
    workloads: tuple[Workload, ...] = (Workload(),)
    obstacle: str | None = None
    """Why nothing can be judged against it. This goes on from the reference's name."""
    files: tuple[Path, ...] = ()
    """All that it was read from, if that is more than one Python file."""
    modules: dict[str, Path] = {}
    """What the reference and the candidates import under each name, ahead of anything else."""
    has_named_sizes: bool = True
    """Whether the reference's named integers are sizes too, beside the workloads' values."""
    lends_inputs: bool = False
    """Whether its own judge lets a candidate overwrite its inputs."""
    forbidden: tuple[str, ...] = ()
    """Texts that a candidate's source must not hold, such as `torch.topk`."""
    operator: OperatorTerms | None = None

    @property
    def helpers(self) -> tuple[Path, ...]:
        """The files that come with the reference, beside its library."""
        return *self.reference.companions, *self.modules.values()

    def applied_to(self, options: Options) -> Options:
        if self.operator is None:
            return options
        backward, precision = options.backward or self.operator.backward, self.operator.precision or options.precision
        return replace(options, backward=backward, precision=precision)
