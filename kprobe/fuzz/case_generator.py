"""A reference, seen as a source of cases."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import torch

from kprobe.fuzz import long_sizes
from kprobe.fuzz.cost import Cost, Estimator
from kprobe.fuzz.describe import describe
from kprobe.fuzz.fit import Fitter
from kprobe.fuzz.hooks import custom_families
from kprobe.fuzz.instance import BrokenReferenceError, Instance
from kprobe.fuzz.materialise import Materialiser
from kprobe.fuzz.models import keeps_batch_statistics
from kprobe.fuzz.plan import Planner
from kprobe.fuzz.reference import Reference
from kprobe.fuzz.roles import Survey
from kprobe.fuzz.sizes import Axis, find_axes
from kprobe.fuzz.stretch_sizes import stretch_sizes
from kprobe.fuzz.survey.conduct import ELEMENTS, FLOPS, conduct_survey
from kprobe.model.case import Case, Sizes
from kprobe.model.options import Mode, Precision
from kprobe.source.text import UnreadableError, read_text

__all__ = ["BrokenReferenceError", "CaseGenerator", "Cost", "read_reference"]


def read_reference(path: Path) -> str:
    try:
        return read_text(path)
    except UnreadableError as error:
        raise BrokenReferenceError(f"is unreadable: {error}") from error


class CaseGenerator:
    def __init__(
        self, path: Path, *, mode: Mode | None = None, precision: Precision | None = None, helpers: Sequence[Path] = ()
    ) -> None:
        """Raises BrokenReferenceError. Nothing large is allocated until a large case is materialised.

        `helpers` are the files that the reference imports from beside it.
        """
        self.source = read_reference(path)
        dtype = getattr(torch, precision) if precision else None
        self._reference = Reference(path, self.source, [read_reference(helper) for helper in helpers])
        self._estimator = Estimator(self._reference, dtype)
        try:
            self.axes: list[Axis] = find_axes(self._reference, self._estimator)
            model = self._estimator.model({})
        except (Exception, SystemExit) as error:
            raise self._reference.broken("cannot make its own inputs and model", error) from error
        self.declared: Sizes = {axis.name: axis.declared for axis in self.axes}
        self.mode: Mode = mode or ("train" if keeps_batch_statistics(model) else "eval")
        self._materialiser = Materialiser(self._reference, self._estimator, self.mode, dtype)
        self._fitted = cache(self._fit)

    def globals_at(self, sizes: Sizes) -> dict[str, Any]:
        """The plain module-level values that differ from the declared ones."""
        return self._reference.globals_at(sizes)

    def touches_constructor(self, sizes: Sizes) -> bool:
        return self._reference.touches_constructor(sizes)

    def cost(self, sizes: Sizes) -> Cost:
        """Raises InvalidCaseError if the reference does not run at these sizes."""
        return self._estimator.cost(sizes)

    def fit(self, *, elements: int, flops: int) -> Sizes:
        """The declared size if it is within the budget; else the largest reduced size that is, or the nearest."""
        return dict(self._fitted(elements, flops))

    def shortest(self, axes: list[Axis], sizes: Sizes) -> Sizes:
        return long_sizes.shortest(self._estimator, axes, sizes)

    def longest(self, axes: list[Axis], sizes: Sizes, budget: tuple[int, int]) -> Sizes | None:
        return long_sizes.longest(self._estimator, axes, sizes, budget)

    def computed_buffers(self, sizes: Sizes) -> frozenset[str]:
        """They are a result of the model's code, and no weights."""
        return self._materialiser.computed_buffers(sizes)

    def plan(self, count: int, seed: int, sizes: Sizes) -> list[Case]:
        planner = Planner(self._survey, custom_families(self._reference.outline({})), seed, sizes)
        return planner.plan(count, stretch_sizes(self._estimator, self.axes, sizes, seed))

    def materialise(self, case: Case, *, movable: frozenset[str] = frozenset(), device: str = "cpu") -> Instance:
        """Only the weights named in `movable` may differ from the seeded ones. Raises InvalidCaseError."""
        return self._materialiser.materialise(case, self._survey, movable, device)

    def around_construction(self, scope: Callable[[], AbstractContextManager[None]]) -> None:
        """Constructing a large model takes seconds, all of them on the host."""
        self._materialiser.while_constructing = scope

    def forget_large_model(self) -> None:
        """One is kept on the host for cases on a GPU, which all jobs together could not afford."""
        self._materialiser.forget_large_model()

    def describe(self, case: Case) -> str:
        return describe(case)

    def _fit(self, elements: int, flops: int) -> Sizes:
        return Fitter(self._estimator, self.axes, elements=elements, flops=flops).fit()

    @cached_property
    def _survey(self) -> Survey:
        # Always at the same size, so that a stored case means the same whatever ran before it.
        sizes = self.fit(elements=ELEMENTS, flops=FLOPS)
        return conduct_survey(self._reference, self._estimator, self._materialiser, sizes)
