"""Loads, stores and atomics for a batch of programs."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kprobe.model.extension import Line
from kprobe.worker.observers import Emulation
from kprobe.worker.triton_cpu.ir import FaultError, Module, Operation
from kprobe.worker.triton_cpu.memory import Memory, StrayError, Window
from kprobe.worker.triton_cpu.numbers import DTYPES, Array, across, rounded, stored_dtype, unsigned, whole

_UPDATES: dict[str, np.ufunc] = {
    **dict.fromkeys(("add", "fadd"), np.add),
    **dict.fromkeys(("max", "umax"), np.maximum),
    **dict.fromkeys(("min", "umin"), np.minimum),
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_SAME_TENSOR = ("tt.addptr", "tt.splat", "tt.broadcast", "tt.expand_dims", "tt.reshape", "tt.trans", "tt.bitcast")


class _Lanes:
    """The elements of an access that its mask lets through, in a row."""

    def __init__(self, shape: tuple[int, ...], mask: Array | None) -> None:
        self.shape = shape
        self.mask = None if mask is None else np.broadcast_to(mask, shape)

    def pick(self, value: Array) -> Array:
        if value.shape != self.shape:
            value = np.broadcast_to(value, self.shape)
        return value.reshape(-1) if self.mask is None else value[self.mask]

    def spread(self, row: Array, other: Array | None) -> Array:
        if self.mask is None:
            return row.reshape(self.shape)
        result = np.zeros(self.shape, row.dtype) if other is None else np.broadcast_to(other, self.shape).copy()
        result[self.mask] = row
        return result


class Accesses:
    def __init__(
        self,
        module: Module,
        memory: Memory,
        arguments: dict[int, str],
        describe_program: Callable[[int], str],
        how: Emulation,
        undefined: set[Line],
    ) -> None:
        self._how, self._undefined = how, undefined
        self._module, self._memory, self._arguments, self._describe = module, memory, arguments, describe_program
        self.programs: Array = np.zeros((1, 1), np.int32)
        """The numbers of the batch's programs."""
        self.changes = 0
        """Grows with each access that may have changed memory."""
        operations = module.operations
        self._makes_pointers = any(operation.name == "tt.int_to_ptr" for operation in operations)
        memory.allocation_at = how.allocation_at if self._makes_pointers else None
        self._casts_pointers = self._makes_pointers or any(
            operation.name == "tt.bitcast" and operation.results[0].type.pointee for operation in operations
        )
        # Programs that read what an atomic returns can order their plain stores by it.
        self._finds_races = not how.edges_only and not any(
            is_signal(operation) and (operation.results[0].id in module.used or operation.keyword not in _UPDATES)
            for operation in operations
        )

    def load(self, operation: Operation, active: Array | None, pointer: Array, *rest: Array) -> Array:
        mask, other = (*rest, None, None)[:2]
        if other is None and mask is not None and not mask.all():
            other = self._undefined_lanes(operation)
        mask = _both(mask, active, pointer)
        lanes = _Lanes(np.broadcast_shapes(*(v.shape for v in (pointer, mask, other) if v is not None)), mask)
        addresses = lanes.pick(pointer)
        row = np.empty(len(addresses), DTYPES[operation.results[0].type.element])
        for window, part, index in self._locate(operation, lanes, addresses, "reads"):
            if len(index) == len(row):
                row = window.read(index)
            else:
                row[part] = window.read(index)
        return lanes.spread(row, other)

    def _undefined_lanes(self, operation: Operation) -> Array | None:
        """NVIDIA's back end happens to give zeros there, which Triton does not promise."""
        poison, chosen, line = self._how.poison, self._how.poisoned_loads, operation.line
        if not (poison and line) or operation.results[0].type.pointee or (chosen is not None and line not in chosen):
            return None
        self._undefined.add(line)
        dtype = DTYPES[operation.results[0].type.element]
        return np.ones(1, bool) if dtype == np.bool_ else np.full(2, poison, np.uint32).view(dtype)[:1]

    def store(self, operation: Operation, active: Array | None, pointer: Array, value: Array, *mask: Array) -> None:
        lanes = self._every_lane(operation, active, pointer, *mask)
        self.changes += 1
        values, programs = lanes.pick(value), lanes.pick(across(self.programs, pointer))
        for window, part, index in self._locate(operation, lanes, lanes.pick(pointer), "writes"):
            if self._finds_races:
                self._memory.store(window, index, values[part], programs[part], operation.line)
            else:
                window.write(index, values[part])

    def atomic(self, operation: Operation, active: Array | None, pointer: Array, *rest: Array) -> Array:
        operands, mask = (rest, ()) if operation.name == "tt.atomic_cas" else (rest[:1], rest[1:])
        lanes = self._every_lane(operation, active, pointer, *mask)
        rows, programs = [lanes.pick(value) for value in operands], lanes.pick(across(self.programs, pointer))
        before = np.empty_like(rows[0])
        for window, part, index in self._locate(operation, lanes, lanes.pick(pointer), "updates"):
            before[part] = self._update(operation, window, index, [row[part] for row in rows])
            self.changes += not np.array_equal(before[part], window.read(index))
            self._memory.note_atomic(window, index, before[part], programs[part], operation.line)
        return lanes.spread(before, None)

    def _update(self, operation: Operation, window: Window, index: Array, rows: list[Array]) -> Array:
        kind = "cas" if len(rows) == 2 else operation.keyword
        view = unsigned if kind in ("umax", "umin") else np.asarray
        before = window.read(index)
        if kind in _UPDATES and operation.results[0].id not in self._module.used and window.element != "bf16":
            _UPDATES[kind].at(view(window.data), index, view(rows[0]))
            return before
        # Each round serves the first lane that still waits for each address.
        waiting = np.arange(len(index))
        while waiting.size:
            first = np.unique(index[waiting], return_index=True)[1]
            served, waiting = waiting[first], np.delete(waiting, first)
            old = before[served] = window.read(index[served])
            new = rows[-1][served]
            if kind == "cas":
                new = np.where(unsigned(old) == unsigned(rows[0][served]), new, old)
            elif kind != "exch":
                new = rounded(_UPDATES[kind](view(old), view(new)), window.element)
            window.write(index[served], new)
        return before

    def _every_lane(self, operation: Operation, active: Array | None, pointer: Array, *mask: Array) -> _Lanes:
        shape = (len(self.programs), *whole(pointer, operation.operands[0].type).shape[1:])
        return _Lanes(shape, _both(mask[0] if mask else None, active, pointer))

    def _locate(
        self, operation: Operation, lanes: _Lanes, addresses: Array, verb: str
    ) -> Iterator[tuple[Window, Any, Array]]:
        element = operation.operands[0].type.pointee
        try:
            yield from self._memory.locate(addresses, element, check_alignment=self._casts_pointers)
        except StrayError as stray:
            programs = across(self.programs[: lanes.shape[0]], np.empty((0,) * len(lanes.shape)))
            actor = f"program {self._describe(int(lanes.pick(programs)[stray.index]))} {verb}"
            raise self._explain(operation, actor, int(addresses[stray.index]), stray.misaligned) from None

    def _explain(self, operation: Operation, actor: str, address: int, misaligned: bool) -> FaultError:
        size = stored_dtype(operation.operands[0].type.pointee).itemsize
        region = self._memory.regions.get(self._origin(operation.operands[0].id))
        if misaligned:
            message = f"{actor} {size} bytes at an address that is not a multiple of {size}"
            return FaultError("misaligned", message, operation.line)
        if region:
            element, length = (address - region.start) // size, (region.end - region.start) // size
            message = f"{actor} element {element:,} of `{region.name}`, whose storage has {length:,}"
            return FaultError("out_of_bounds", message, operation.line)
        if self._memory.allocation_at:
            return FaultError("out_of_bounds", f"{actor} outside every live tensor", operation.line)
        if self._makes_pointers or len(self._memory.regions) < sum(map(bool, self._arguments.values())):
            return operation.unsupported("access through an address that was passed as an integer")
        return FaultError("out_of_bounds", f"{actor} outside every tensor of its launch", operation.line)

    def _origin(self, pointer: int) -> str:
        """The argument that a pointer was made from, where only one can be."""
        sources: dict[int, int] = {}
        for operation in self._module.operations:
            if operation.name == "scf.for":
                for carried in (operation.regions[0][0].arguments[1:], operation.results):
                    sources |= {
                        value.id: start.id for value, start in zip(carried, operation.operands[3:], strict=True)
                    }
            elif operation.name in _SAME_TENSOR:
                sources[operation.results[0].id] = operation.operands[0].id
        while pointer in sources:
            pointer = sources[pointer]
        return self._arguments.get(pointer, "")


def is_signal(operation: Operation) -> bool:
    """Whether one program can learn of another's progress through it."""
    return operation.name.startswith("tt.atomic_") or "isVolatile = true" in operation.text


def _both(mask: Array | None, active: Array | None, like: Array) -> Array | None:
    """None lets everything through."""
    if active is not None:
        mask = across(active, like) if mask is None else mask & across(active, like)
    return None if mask is None or mask.all() else mask
