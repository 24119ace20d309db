"""Execute a candidate's file, and construct its model."""

import linecache
import sys
import types
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

from kprobe.model.modules import PLACED_MODULES, Siblings
from kprobe.wire.kept_draws import KeptDraws
from kprobe.wire.messages import ConstructOptions, Import
from kprobe.wire.models import build_model, set_mode
from kprobe.worker.own_folder import apparent_path


class LoadedSubmission:
    def __init__(self, request: Import) -> None:
        self._request = request
        self.path = request.path
        self._entry = request.entry_points.reference
        self._declared: dict[str, Any] = {}
        self._inherited: dict[str, Any] = {}
        self._module = types.ModuleType("kprobe_candidate")
        self._compiled: tuple[torch.nn.Module, Callable[..., Any]] | None = None

    def execute(self) -> None:
        request = self._request
        PLACED_MODULES.use(request.module_places)
        reference = types.ModuleType("kprobe_reference")
        Siblings(Path(request.reference_path).parent).install()
        _execute(reference, request.reference_path, request.reference_text)
        self._declared = {name: value for name, value in vars(reference).items() if not name.startswith("__")}
        self._inherited = dict(self._declared)
        if request.implementation != "candidate":
            self._module = reference
            return
        # Candidates in the wild use the reference's imports and globals without importing them.
        names = request.entry_points.candidates
        for name in set(names) - {self._entry}:
            self._inherited.pop(name, None)
        vars(self._module).update(self._inherited)
        sys.path[:0] = request.python_path
        self._module.__package__ = _package_of(Path(self.path), request.python_path)
        if Path(self.path).parent != Path(request.reference_path).parent:
            Siblings(Path(self.path).parent).install()
        _execute(self._module, self.path, request.text, apparent_path(self.path, request.text, request.companions))
        # What it starts with under the reference's name is the reference's.
        own = [name for name in names if vars(self._module).get(name) not in (None, self._inherited.get(name))]
        if not own:
            raise NameError(f"the file defines no `{names[0]}`")
        self._entry = own[0]

    def construct(
        self, arguments: list[Any], sized_globals: dict[str, Any], construct_options: ConstructOptions
    ) -> torch.nn.Module:
        self._resize(sized_globals)
        torch.manual_seed(construct_options.seed)
        with KeptDraws(construct_options.kept_draws) if construct_options.kept_draws else nullcontext():
            model = build_model(vars(self._module), self._entry, self._request.entry_points, arguments)
        if construct_options.precision:
            model.to(getattr(torch, construct_options.precision))
        set_mode(model, construct_options.mode, self._request.text + self._request.reference_text)
        return model

    def callable(self, model: torch.nn.Module) -> Callable[..., Any]:
        if self._request.implementation != "compiled":
            return model
        if self._compiled is None or self._compiled[0] is not model:
            self._compiled = model, torch.compile(model)
        return self._compiled[1]

    def prebuilt_libraries(self) -> tuple[str, ...]:
        places = (place for each in self._request.module_places.values() for place in each)
        folders = (*self._request.python_path, *places, str(Path(self.path).parent))
        mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
        own = [path for path in mapped if path.endswith(".so") and not path.startswith(sys.prefix)]
        return tuple(sorted(path for path in own if any(Path(path).is_relative_to(folder) for folder in folders)))

    def _resize(self, sized_globals: dict[str, Any]) -> None:
        """Its copy of the reference's sizes follows the case."""
        for name, value in self._inherited.items():
            if getattr(self._module, name, None) is value:
                self._inherited[name] = sized_globals.get(name, self._declared[name])
                setattr(self._module, name, self._inherited[name])


def _package_of(file: Path, python_path: tuple[str, ...]) -> str | None:
    """So that a file inside one of those folders can import its neighbours by relative names."""
    inner = (file.parent.relative_to(folder).parts for folder in python_path if file.is_relative_to(folder))
    return next((".".join(parts) for parts in inner), None)


def _execute(module: types.ModuleType, path: str, text: str, apparent: str | None = None) -> None:
    module.__file__ = apparent or path
    sys.modules[module.__name__] = module
    # Triton and tracebacks read the source back; an entry without a time stamp is never checked against the disk.
    linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
    exec(compile(text, path, "exec", dont_inherit=True), vars(module))
