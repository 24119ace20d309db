"""Run a launch's programs, many at a time and in step. A mask says which of them a branch or a loop applies to."""

import ctypes
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from kprobe.model.extension import Line
from kprobe.worker.observers import Emulation
from kprobe.worker.triton_cpu import assembly, blocks, elementwise
from kprobe.worker.triton_cpu.access import Accesses, is_signal
from kprobe.worker.triton_cpu.ir import FaultError, IrBlock, Module, Operation
from kprobe.worker.triton_cpu.memory import Memory
from kprobe.worker.triton_cpu.numbers import DTYPES, Array, across, filled
from kprobe.worker.triton_cpu.turns import Turns

# Large enough to hide Python's share, small enough to stay in the processor's cache.
_ELEMENTS_A_BATCH = 1 << 18
_MOST_SPINS = 10_000
_SPINS_A_TURN = 16
# Steps take about as long as those of the CUDA emulator.
_STEPS_AN_OPERATION = 1000
_ELEMENTS_A_STEP = 4
_FAIR_SAMPLE = 32
_WITHOUT_EFFECT = ("gpu.barrier", "ttg.barrier", "ttg.local_barrier", "tt.print", "llvm.intr.assume")
_TERMINATORS = ("scf.yield", "scf.condition", "tt.return", "tt.reduce.return", "tt.scan.return", "cf.br", "cf.cond_br")

Values = list[Array]


class _OutOfStepsError(Exception):
    pass


class Executor:
    def __init__(
        self, module: Module, grid: tuple[int, ...], memory: Memory, how: Emulation, undefined: set[Line]
    ) -> None:
        """`undefined` collects the lines of loads that leave masked lanes undefined."""
        self._how, self._undefined = how, undefined
        self._module, self._grid, self._memory = module, grid, memory
        self._progress = ctypes.c_uint64.from_address(how.progress) if how.progress else ctypes.c_uint64()
        self._values: dict[int, Array] = {}
        self._active: Array | None = None
        """Which programs run; None for all."""
        self._open_loops = 0
        """How many of the enclosing loops might never end."""
        self.used_tf32 = False
        self.steps = 0
        self.reached: list[Line] = []
        """The lines that no earlier launch of this module has run."""
        self._handlers: dict[str, Callable[[Operation, Values], Any]] = {
            "tt.get_program_id": lambda op, _: self._coordinates(self._accesses.programs)["xyz".index(op.keyword)],
            "tt.get_num_programs": lambda op, _: filled(grid["xyz".index(op.keyword)], op.results[0].type),
            "tt.load": lambda op, operands: self._accesses.load(op, self._active, *operands),
            "tt.store": lambda op, operands: self._accesses.store(op, self._active, *operands),
            "tt.atomic_rmw": lambda op, operands: self._accesses.atomic(op, self._active, *operands),
            "tt.atomic_cas": lambda op, operands: self._accesses.atomic(op, self._active, *operands),
            "tt.reduce": lambda op, operands: blocks.reduce(op, operands, self._combiner(op)),
            "tt.scan": lambda op, operands: blocks.scan(op, operands, self._combiner(op)),
            "tt.call": lambda op, operands: self._region(module.functions[op.symbol].regions[0], operands),
            "tt.assert": self._assert,
            "scf.if": self._if,
            "scf.for": self._for,
            "scf.while": self._while,
            **dict.fromkeys(_WITHOUT_EFFECT, lambda op, operands: None),
        }

    def launch(self, arguments: dict[str, Any], most_resident: int) -> None:
        """Stops once a fair sample shows that it would take too many steps, and then counts all steps as taken."""
        self._prepare()
        body = self._module.entry.regions[0]
        parameters = list(zip(body[0].arguments, arguments, strict=True))
        names = {parameter.id: name for parameter, name in parameters if parameter.type.pointee}
        self._accesses = Accesses(self._module, self._memory, names, self.describe_program, self._how, self._undefined)
        total, batch = math.prod(self._grid), self._batch_size()
        with np.errstate(all="ignore"):
            values = [filled(arguments[name], parameter.type) for parameter, name in parameters]

        def run(number: int) -> bool:
            last = min((number + 1) * batch, total)
            self._values, self._active, self._open_loops = {}, None, 0
            self._accesses.programs = np.arange(number * batch, last, dtype=np.int32)[:, None]
            with np.errstate(all="ignore"):
                self._region(body, values)
            self._progress.value += len(self._accesses.programs)
            projected = self.steps * total // last
            if is_too_slow := 0 < self._how.most_steps < min(projected, _FAIR_SAMPLE * self.steps):
                self.steps = projected
            return not is_too_slow

        if self._how.edges_only:
            self._launch_edges(body, values, total)
        elif self._may_wait():
            self._turns = Turns(run, total, most_resident)
            self._turns.run_all()
        else:
            all(map(run, range(-(-total // batch))))

    def _launch_edges(self, body: list[IrBlock], values: Values, total: int) -> None:
        if total >= 2**31 or self._may_wait():
            return  # more programs than their numbers' type holds, or ones that need the others
        with suppress(_OutOfStepsError), np.errstate(all="ignore"):
            for program in dict.fromkeys((total - 1, max(0, total - 2), 0)):
                self._accesses.programs = np.full((1, 1), program, np.int32)
                self._region(body, values)

    def describe_program(self, program: int) -> str:
        rank = max(axis for axis in range(3) if axis == 0 or self._grid[axis] > 1) + 1
        return str(self._coordinates(program)[:rank]) if rank > 1 else str(program)

    def _coordinates(self, program: Any) -> tuple[Any, ...]:
        x, y, _ = self._grid
        return program % x, program // x % y, program // (x * y)

    def _prepare(self) -> None:
        """Refuse what cannot run before any of it does."""
        if self._module.largest_block:
            return
        for operation in self._module.operations[1:]:
            for kind in (value.type for value in operation.operands + operation.results):
                if (element := kind.pointee or kind.element) not in DTYPES:
                    raise operation.unsupported(f"type {element}")
            if operation.name == "tt.elementwise_inline_asm":
                operation.function = assembly.prepare(operation)
            elif operation.name not in (*self._handlers, *_TERMINATORS, "tt.func"):
                operation.function = elementwise.find(operation) or blocks.find(operation)
                if operation.function is None:
                    name = operation.attribute(r'symbol = "(\w+)"') or operation.name
                    raise operation.unsupported(f"operation `{name}`")
        results = (value for operation in self._module.operations for value in operation.results)
        self._module.largest_block = max((math.prod(value.type.shape) for value in results), default=1)

    def _batch_size(self) -> int:
        # In step, the program that holds a lock would wait for the ones that wait for the lock.
        return 1 if self._may_wait() else max(1, _ELEMENTS_A_BATCH // self._module.largest_block)

    def _may_wait(self) -> bool:
        return any(operation.name == "scf.while" and self._spins(operation) for operation in self._module.operations)

    def _spins(self, operation: Operation) -> bool:
        return any(
            is_signal(inner) or (inner.name == "tt.call" and self._spins(self._module.functions[inner.symbol]))
            for inner in operation.walk()
        )

    def _block(self, block: IrBlock, arguments: Values) -> Values:
        """Returns the operands of its terminator."""
        values = self._values
        if self._how.edges_only and self.steps > self._how.most_steps:
            raise _OutOfStepsError
        if not block.has_run:
            block.has_run = True
            # The optimiser moves a constant out of its branch, and keeps its line.
            self.reached += (line for each in block.operations if each.name != "arith.constant" for line in each.lines)
        for parameter, argument in zip(block.arguments, arguments, strict=True):
            values[parameter.id] = argument
        for operation in block.operations[:-1]:
            operands = [values[value.id] for value in operation.operands]
            if operation.function:
                result = operation.function(*operands)
                if operation.name == "tt.dot":
                    self.used_tf32 = self.used_tf32 or blocks.is_tf32(operation)
            else:
                result = self._handlers[operation.name](operation, operands)
            if isinstance(result, list):
                values.update(zip((value.id for value in operation.results), result, strict=True))
            elif result is not None:
                values[operation.results[0].id] = result
                self.steps += _STEPS_AN_OPERATION + result.size // _ELEMENTS_A_STEP
            for dead in operation.dead:
                del values[dead]
        return [values[value.id] for value in block.operations[-1].operands]

    def _among_active(self, condition: Array) -> Array:
        return condition if self._active is None else condition & self._active

    @contextmanager
    def _only(self, mask: Array) -> Iterator[None]:
        outer, self._active = self._active, None if mask.all() else mask
        yield
        self._active = outer

    def _region(self, region: list[IrBlock], arguments: Values) -> Values:
        """A function's body. An early `return` makes several blocks, and never a cycle."""
        if len(region) == 1:
            return self._block(region[0], arguments)
        arrivals: dict[int, tuple[Array, Values]] = {0: (self._among_active(np.ones((1, 1), bool)), arguments)}
        for number in _in_flow_order(region):
            if number in arrivals:
                mask, values = arrivals.pop(number)
                with self._only(mask):
                    operands = self._block(region[number], values)
                for target, taken, passed in _branches(region, region[number].operations[-1], mask, operands):
                    if taken.any():
                        others, theirs = arrivals.get(target, (taken, passed))
                        arrivals[target] = (taken | others, _merge(taken, passed, theirs))
        return arrivals[len(region)][1]

    def _if(self, operation: Operation, operands: Values) -> Values:
        outcomes = []
        for region, condition in zip(operation.regions, (operands[0], ~operands[0]), strict=True):
            if region and (mask := self._among_active(condition)).any():
                with self._only(mask):
                    outcomes.append(self._block(region[0], []))
        return _merge(operands[0], outcomes[0], outcomes[-1]) if operation.results else []

    def _for(self, operation: Operation, operands: Values) -> Values:
        start, end, step, *carried = operands
        counter = start.astype(np.int64)
        is_endless = bool((step <= 0).any())
        self._open_loops += is_endless
        while (mask := self._among_active(counter < end)).any():
            with self._only(mask):
                carried = _merge(
                    mask, self._block(operation.regions[0][0], [counter.astype(start.dtype), *carried]), carried
                )
            counter = counter + step
            self._progress.value += not self._open_loops
        self._open_loops -= is_endless
        return carried

    def _while(self, operation: Operation, carried: Values) -> Values:
        (test,), (body,) = operation.regions
        may_wait, spins = self._spins(operation), 0
        condition, *results = self._block(test, carried)
        mask = self._among_active(condition)
        self._open_loops += 1
        while mask.any():
            changes = self._accesses.changes
            with self._only(mask):
                condition, *newer = self._block(test, self._block(body, results))
            if may_wait and condition.any():
                is_idle = changes == self._accesses.changes and all(map(np.array_equal, newer, results))
                self._wait(operation, spins := spins + (not is_idle), is_idle=is_idle)
            results, mask = _merge(mask, newer, results), mask & condition
        self._open_loops -= 1
        return results

    def _wait(self, loop: Operation, spins: int, *, is_idle: bool) -> None:
        """A loop that counts its tries is never idle, and so looks like one that works."""
        line = next(filter(None, (inner.line for inner in loop.walk())), None)
        if spins > _MOST_SPINS:
            raise FaultError("unsupported", "a Triton loop that polls memory for this long needs a GPU", line)
        if is_idle or spins % _SPINS_A_TURN == 0:
            own = self._values, self._active, self._open_loops, self._accesses.programs
            self._turns.wait(line, was_idle=is_idle)
            self._values, self._active, self._open_loops, self._accesses.programs = own

    def _combiner(self, operation: Operation) -> blocks.Combine:
        return lambda arguments: self._region(operation.regions[0], arguments)

    def _assert(self, operation: Operation, operands: Values) -> None:
        if self._among_active(~operands[0].reshape(len(operands[0]), -1)).any():
            message = operation.attribute(r'"(.*)" :')
            raise FaultError("device_assert", f"an assertion fails in a Triton kernel: {message}", operation.line)


def _merge(mask: Array, taken: Values, others: Values) -> Values:
    if taken is others or mask.all():
        return taken
    return [np.where(across(mask, new), new, old) for new, old in zip(taken, others, strict=True)]


def _targets(terminator: Operation) -> list[int]:
    return [int(number) for number in re.findall(r"\^bb(\d+)", terminator.text)]


def _in_flow_order(region: list[IrBlock]) -> list[int]:
    order: list[int] = []

    def visit(number: int) -> None:
        if number not in order:
            for target in _targets(region[number].operations[-1]):
                visit(target)
            order.insert(0, number)

    visit(0)
    return order


def _branches(
    region: list[IrBlock], terminator: Operation, mask: Array, operands: Values
) -> list[tuple[int, Array, Values]]:
    """Where programs go next, which of them do, and with what. The exit counts as one block past the last."""
    targets = _targets(terminator) or [len(region)]
    if len(targets) == 1:
        return [(targets[0], mask, operands)]
    condition, *passed = operands
    count = len(region[targets[0]].arguments)
    return [(targets[0], mask & condition, passed[:count]), (targets[1], mask & ~condition, passed[count:])]
