"""Make a case into tensors."""

import copy
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import torch

from kprobe.fuzz.cost import Estimator
from kprobe.fuzz.draws import Draw, Site, Step, draw_inputs
from kprobe.fuzz.families import FAMILIES, PLAIN
from kprobe.fuzz.families.family import Dice, Family, Target
from kprobe.fuzz.hooks import check_restriction, maker_of
from kprobe.fuzz.instance import Instance, InvalidCaseError
from kprobe.fuzz.models import change_tensors, follow_inputs, make_copyable
from kprobe.fuzz.reference import Reference, SizesKey, key_of, summary
from kprobe.fuzz.roles import Kind, Role, Survey
from kprobe.fuzz.survey.trace import input_site
from kprobe.fuzz.tensors import all_finite, is_dense, map_tensors
from kprobe.fuzz.weights import change_weights
from kprobe.model.case import Case
from kprobe.model.options import Mode
from kprobe.wire.models import set_mode
from kprobe.wire.weights import named_state

# A model of more elements than this is not worth holding twice.
_WORTH_KEEPING = 1 << 27
_MODELS_KEPT = 4


class Realiser:
    def __init__(self, reference: Reference, estimator: Estimator, mode: Mode, dtype: torch.dtype | None) -> None:
        self._reference = reference
        self._estimator = estimator
        self._mode: Mode = mode
        self._dtype = dtype
        self._seeded: dict[SizesKey, torch.nn.Module] = {}
        self._shapes = lru_cache(64)(self._shapes_by_site)

    def realise(self, case: Case, survey: Survey, movable: frozenset[str], device: str) -> Instance:
        try:
            with torch.inference_mode(False):
                inputs = self.inputs(case, survey, device)
                namespace = self._reference.namespace(case.sizes)
                model, changed = self._model(case, movable, device)
                init_inputs = self._reference.init_inputs(namespace)
        except (InvalidCaseError, MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            raise InvalidCaseError(f"The reference cannot make this case: {summary(error)}") from error
        known = Survey() if maker_of(case) != "get_inputs" else survey
        return Instance(
            case, init_inputs, inputs, model, changed, known.free_inputs, tuple(known.masks), known.row_pointers
        )

    def inputs(self, case: Case, survey: Survey, device: str = "cpu") -> list[Any]:
        families = families_of(case)
        inputs = self._draw(case, survey, families, device)
        if families != [PLAIN]:
            if survey.starts_finite and not all_finite(inputs):
                raise InvalidCaseError("The reference makes an input that is not finite from these draws.")
            check_restriction(self._reference.namespace(case.sizes), inputs)
        inputs = map_tensors(partial(self._place, device), inputs)
        if finish := families[0].finish:
            inputs = finish(inputs, survey, Dice(f"{case.seed} finish"), case.choices)
        return inputs

    def _draw(self, case: Case, survey: Survey, families: list[Family], device: str) -> list[Any]:
        """Tries the most direct way first: on the device itself, and with degrees as high as the family likes."""
        has_degrees = any(Kind.DEGREES in family.roles for family in families) and survey.having(
            frozenset({Kind.DEGREES})
        )
        caps: list[Callable[[torch.Tensor], int] | None] = [None, torch.numel, _highest] if has_degrees else [None]
        attempts = [(place, cap) for place in dict.fromkeys([device, "cpu"]) for cap in caps]
        shapes = self._shapes(key_of(case.sizes)) if any(role.limits for role in survey.roles.values()) else {}
        while True:
            place, cap = attempts.pop(0)
            bender = _Bender(case, survey, families, cap, shapes)
            try:
                return bender.draw(self._reference, place)
            except torch.OutOfMemoryError:
                raise
            except Exception:
                if not attempts:
                    raise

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
        model = self._seeded_model(key_of(case.sizes))
        if device != "cpu" or self._dtype:
            change_tensors(model, partial(self._place, device))
        set_mode(model, self._mode, self._reference.source)
        if self._reference.mentions_cuda:
            follow_inputs(model)
        if "weights" not in case.choices:
            return model, {}
        namespace = self._reference.namespace(case.sizes)
        reconstruct = partial(self._reference.construct, namespace, case.seed)
        return model, change_weights(model, movable, str(case.choices["weights"]), case.seed, reconstruct)

    def _seeded_model(self, key: SizesKey) -> torch.nn.Module:
        model = self._seeded.pop(key, None)
        if model is None:
            model = self._reference.construct(self._reference.namespace(dict(key)))
            make_copyable(model)
        if sum(tensor.numel() for tensor in named_state(model).values()) > _WORTH_KEEPING:
            return model
        self._seeded = dict([*self._seeded.items(), (key, model)][-_MODELS_KEPT:])
        return copy.deepcopy(model)

    def _place(self, device: str, tensor: torch.Tensor) -> torch.Tensor:
        placed = tensor.detach().to(device, self._dtype if tensor.is_floating_point() else None)
        if placed.dtype != tensor.dtype and not all_finite(placed):
            largest = torch.finfo(placed.dtype).max
            placed = torch.where(tensor.isfinite().to(device), placed.clamp(-largest, largest), placed)
        return placed


def families_of(case: Case) -> list[Family]:
    """The case's own family, then the one that fills in its values, if any."""
    names = [PLAIN.name if maker_of(case) != "get_inputs" else case.family]
    names += [f"values/{case.choices['values']}"] if "values" in case.choices else []
    if unknown := [name for name in names if name not in FAMILIES]:
        raise InvalidCaseError(f"There is no input family named {unknown[0]}.")
    return [FAMILIES[name] for name in names]


class _Bender:
    """One run of `get_inputs`, in which each tensor with a role goes to the first family that knows that role."""

    def __init__(
        self,
        case: Case,
        survey: Survey,
        families: list[Family],
        cap: Callable[[torch.Tensor], int] | None,
        shapes: dict[Site, torch.Size],
    ) -> None:
        self._case = case
        self._roles = survey.roles
        self._families = families
        self._cap = cap
        self._shapes = shapes
        self._dice = Dice(case.seed)
        self._totals: list[tuple[Role, int]] = []

    def draw(self, reference: Reference, device: str) -> list[Any]:
        case = self._case
        namespace = reference.namespace(case.sizes)
        inputs = draw_inputs(reference, namespace, case.seed, self._observe, maker=maker_of(case), device=device)
        for index, value in enumerate(inputs):
            self._bend(input_site(index), value, None)
        if any(inputs[index].shape[axis] != total for role, total in self._totals for index, axis in role.totals):
            raise InvalidCaseError("The reference does not size its tensors after these degrees.")
        return inputs

    def _observe(self, step: Step) -> None:
        result = step.result[0] if isinstance(step.result, tuple) and step.result else step.result
        self._bend(step.site, result, step.draw)

    def _bend(self, site: Site, tensor: Any, draw: Draw | None) -> None:
        role = self._roles.get(site)
        if role is None or not is_dense(tensor) or tensor.numel() == 0:
            return
        bend = next((family.bend for family in self._families if role.kind in family.roles), None)
        if bend:
            bend(Target(tensor.detach(), role, draw, self._limit(role, tensor, draw), self._dice, self._case.choices))
            if role.kind is Kind.DEGREES:
                self._totals.append((role, int(tensor.sum())))

    def _limit(self, role: Role, tensor: torch.Tensor, draw: Draw | None) -> int | None:
        limits = [self._shapes[site][axis] for site, axis in role.limits]
        if role.kind is Kind.DEGREES and self._cap:
            limits.append(self._cap(tensor))
        if role.is_capped:
            limits.append(int(draw.high) - 1 if draw and draw.kind == "integer" else _highest(tensor))
        return min(limits, default=None)


def _highest(tensor: torch.Tensor) -> int:
    return int(tensor.max())
