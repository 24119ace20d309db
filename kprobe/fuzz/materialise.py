"""Make a case into tensors."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, lru_cache, partial
from typing import Any

import torch

from kprobe.fuzz.cost import Estimator
from kprobe.fuzz.draws import Site, Step, Watch
from kprobe.fuzz.families import PLAIN
from kprobe.fuzz.families.family import CaseRandom
from kprobe.fuzz.families.special import SPECIAL
from kprobe.fuzz.hooks import check_restriction, hook_of
from kprobe.fuzz.instance import CONSTRUCTION_SEED, Instance, InvalidCaseError, NonFinite
from kprobe.fuzz.models import change_tensors, copy_to, follow_inputs, make_copyable
from kprobe.fuzz.mutate import bent_inputs, families_of
from kprobe.fuzz.reference import Reference, SizesKey, key_of, summary
from kprobe.fuzz.roles import Survey
from kprobe.fuzz.survey.trace import input_site
from kprobe.fuzz.weights import change_weights
from kprobe.model.case import Case, Sizes
from kprobe.model.options import Mode
from kprobe.weights.classify import drawn_again, of_kind
from kprobe.wire.kept_draws import LEAST_ELEMENTS
from kprobe.wire.models import set_mode
from kprobe.wire.nested import map_tensors
from kprobe.wire.tensors import all_finite, is_dense
from kprobe.wire.weights import named_state

# A model of more elements than this is not worth holding twice on one device.
_WORTH_KEEPING = 1 << 27
_MODELS_KEPT = 4


class Materialiser:
    def __init__(self, reference: Reference, estimator: Estimator, mode: Mode, dtype: torch.dtype | None) -> None:
        self._reference = reference
        self._estimator = estimator
        self._mode: Mode = mode
        self._dtype = dtype
        self._seeded: dict[SizesKey, torch.nn.Module] = {}
        self._large: dict[SizesKey, torch.nn.Module] = {}
        self._drawn: set[SizesKey] = set()
        self.while_constructing: Callable[[], AbstractContextManager[None]] = nullcontext
        """Constructing a large model takes seconds, all of them on the host."""
        self.drawing: Callable[[], AbstractContextManager[object]] = nullcontext
        """Surrounds the construction of a seeded model that has large weights."""
        self._constructor = cache(lambda key: partial(self._construct, key))
        self._shapes = lru_cache(64)(self._shapes_by_site)

    def materialise(self, case: Case, survey: Survey, movable: frozenset[str], device: str) -> Instance:
        try:
            with torch.inference_mode(False):
                inputs = self.inputs(case, survey, device)
                namespace = self._reference.namespace(case.sizes)
                model, changed = self._model(case, movable, device)
                init_inputs, family = self._reference.init_inputs(namespace), families_of(case)[0]
                if family.probe:
                    inputs = family.probe(inputs, model, CaseRandom(f"{case.seed} probe"), case.choices)
                if family.name.startswith(SPECIAL):
                    check_restriction(namespace, inputs)
        except (InvalidCaseError, MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            raise InvalidCaseError(f"The reference cannot make this case: {summary(error)}") from error
        known = Survey() if hook_of(case) else survey
        roles = known.free_inputs, tuple(known.masks), known.row_pointers
        # What the user supplies is valid by definition, but other weights are kprobe's own doing.
        non_finite: NonFinite = "any" if hook_of(case) and not (changed and all_finite(inputs)) else family.non_finite
        construct = self._constructor(key_of(case.sizes))
        return Instance(case, init_inputs, inputs, model, changed, *roles, construct, non_finite)

    def input_shapes(self, sizes: Sizes) -> list[Any]:
        """The inputs, with its shape in place of each tensor."""
        return list(map_tensors(lambda tensor: tensor.shape, self._estimator.inputs(sizes)))

    def computed_buffers(self, sizes: Sizes) -> frozenset[str]:
        """They are a result of the model's code, and no weights."""
        model = self._seeded_model(key := key_of(sizes), "cpu")
        tables = {
            name: each for name, each in of_kind(model, "table").items() if not isinstance(each, torch.nn.Parameter)
        }
        return frozenset(
            tables.keys() - drawn_again(tables, partial(self._construct, key, CONSTRUCTION_SEED + 1)).keys()
        )

    def inputs(self, case: Case, survey: Survey, device: str = "cpu") -> list[Any]:
        families = families_of(case)
        shapes = self._shapes(key_of(case.sizes)) if any(role.limits for role in survey.roles.values()) else {}
        inputs = bent_inputs(self._reference, case, survey, shapes, device)
        if families != [PLAIN]:
            if survey.starts_finite and not all_finite(inputs):
                raise InvalidCaseError("The reference makes an input that is not finite from these draws.")
            check_restriction(self._reference.namespace(case.sizes), inputs)
        inputs = map_tensors(partial(self._place, device), inputs)
        if finish := families[0].finish:
            inputs = finish(inputs, survey, CaseRandom(f"{case.seed} finish"), case.choices)
        return inputs

    def _shapes_by_site(self, key: SizesKey) -> dict[Site, torch.Size]:
        shapes = {}

        def note(step: Step) -> None:
            if isinstance(step.result, torch.Tensor):
                shapes[step.site] = step.result.shape

        inputs = self._estimator.inputs(dict(key), note)
        return shapes | {input_site(index): value.shape for index, value in enumerate(inputs) if is_dense(value)}

    def _model(
        self, case: Case, movable: frozenset[str], device: str
    ) -> tuple[torch.nn.Module, dict[str, torch.Tensor]]:
        model = self._seeded_model(key_of(case.sizes), device)
        if device != "cpu" or self._dtype:
            change_tensors(model, partial(self._place, device))
        set_mode(model, self._mode, self._reference.source)
        if self._reference.mentions_cuda:
            follow_inputs(model)
        if "weights" not in case.choices:
            return model, {}
        reconstruct = partial(self._construct, key_of(case.sizes), case.seed)
        return model, change_weights(model, movable, str(case.choices["weights"]), case.seed, reconstruct)

    def construct_ahead(self, sizes: Sizes) -> None:
        """So that its weights are drawn before any of a GPU's memory is set aside."""
        if self.has_large_weights(sizes) and key_of(sizes) not in self._drawn:
            self._drawn.add(key_of(sizes))
            self._construct(key_of(sizes))

    def has_large_weights(self, sizes: Sizes) -> bool:
        return any(each.numel() >= LEAST_ELEMENTS for each in named_state(self._estimator.model(sizes)).values())

    def forget_large_model(self) -> None:
        """One is kept on the host for cases on a GPU, which all jobs together could not afford."""
        self._large = {}

    def _construct(self, key: SizesKey, seed: int = CONSTRUCTION_SEED) -> torch.nn.Module:
        # Under another seed, a constructor that seeds itself must draw other values too.
        is_seeded = seed == CONSTRUCTION_SEED
        within = self._drawing_at(key) if is_seeded else Watch(self._reference.filename, lambda step: None, seed)
        with self.while_constructing():
            return self._reference.construct(self._reference.namespace(dict(key)), seed, within)

    def _drawing_at(self, key: SizesKey) -> AbstractContextManager[object]:
        return self.drawing() if self.has_large_weights(dict(key)) else nullcontext()

    def _seeded_model(self, key: SizesKey, device: str) -> torch.nn.Module:
        model = self._seeded.pop(key, self._large.pop(key, None))
        if model is None:
            model = self._construct(key)
            make_copyable(model)
        is_large = sum(tensor.numel() for tensor in named_state(model).values()) > _WORTH_KEEPING
        if is_large and device == "cpu":
            return model
        try:
            copied = copy_to(model, device)
        except TypeError:
            return model  # it holds something like a Python module, so it is constructed for every case
        if is_large:
            self._large = {key: model}
        else:
            self._seeded = dict([*self._seeded.items(), (key, model)][-_MODELS_KEPT:])
        return copied

    def _place(self, device: str, tensor: torch.Tensor) -> torch.Tensor:
        is_cast = tensor.is_floating_point() and tensor.element_size() > 1  # 8-bit floats are a storage format
        placed = tensor.detach().to(device, self._dtype if is_cast else None)
        if placed.dtype != tensor.dtype and not all_finite(placed):
            largest = torch.finfo(placed.dtype).max
            placed = torch.where(tensor.isfinite().to(device), placed.clamp(-largest, largest), placed)
        return placed
