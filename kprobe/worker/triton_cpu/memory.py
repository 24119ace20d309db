"""The storages that a launch was given: bounds for every access, and who wrote what."""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from kprobe.model.extension import Line
from kprobe.model.fault import Fault
from kprobe.worker.triton_cpu.numbers import Array, from_stored, stored_dtype, to_stored

_ALL = slice(None)
_ALIGNMENT = 16
_MOST_CLASHES, _ELEMENTS_A_CLASH = 64, 4096


class Region(NamedTuple):
    name: str
    start: int
    end: int


class StrayError(Exception):
    """Element `index` of an access is outside every region, or else misaligned."""

    def __init__(self, index: int, *, misaligned: bool = False) -> None:
        self.index, self.misaligned = index, misaligned


class Window:
    """A region as an array of one type."""

    def __init__(self, region: Region, element: str) -> None:
        self.region, self.element = region, element
        dtype = stored_dtype(element)
        self.base = region.start - region.start % _ALIGNMENT
        length = (region.end - self.base) // dtype.itemsize
        raw = (ctypes.c_char * (length * dtype.itemsize)).from_address(self.base)
        self.data = np.frombuffer(memoryview(raw), dtype)
        self.writers: Array | None = None
        """For each element, one more than the last program that stored to it."""

    def read(self, index: Array) -> Array:
        return from_stored(self.data.take(index), self.element)

    def write(self, index: Array, values: Array) -> None:
        self.data[index] = to_stored(values, self.element)


class _Clash(NamedTuple):
    """What `losers` stored, and `winners` then replaced."""

    window: Window
    where: Array
    values: Array
    losers: Array
    winners: Array
    line: Line | None
    atomic: bool = False


class Memory:
    def __init__(self, regions: list[Region]) -> None:
        self.regions = {region.name: region for region in regions}
        self._distinct = list({region[1:]: region for region in reversed(regions)}.values())
        self._windows: dict[tuple[Region, str], Window] = {}
        self._clashes: list[_Clash] = []
        self.allocation_at: Callable[[int], range | None] | None = None
        """With it, any live tensor may be accessed, and not only the launch's own."""

    def locate(self, addresses: Array, element: str, *, check_alignment: bool) -> Iterator[tuple[Window, Any, Array]]:
        """Each window that the addresses touch, which of them do, and their indices in it. Raises `StrayError`."""
        if not addresses.size:
            return
        size = stored_dtype(element).itemsize
        if check_alignment and (odd := addresses & size - 1).any():
            raise StrayError(int(odd.astype(bool).argmax()), misaligned=True)
        for region, part in self._parts(addresses, size):
            window = self._windows.get((region, element)) or Window(region, element)
            self._windows[region, element] = window
            index = addresses[part] - window.base
            index >>= size.bit_length() - 1
            yield window, part, index

    def _parts(self, addresses: Array, size: int) -> list[tuple[Region, Any]]:
        low, high = int(addresses.min()), int(addresses.max())
        for region in self._distinct:
            if region.start <= low and high + size <= region.end:
                return [(region, _ALL)]
        parts, left = [], np.ones(len(addresses), bool)
        for region in self._distinct:
            inside = left & (addresses >= region.start) & (addresses <= region.end - size)
            if inside.any():
                parts.append((region, inside))
                left &= ~inside
        while left.any():
            found = self.allocation_at and self.allocation_at(int(addresses[left.argmax()]))
            if not found or addresses[left.argmax()] + size > found.stop:
                raise StrayError(int(left.argmax()))
            self._distinct.append(region := Region("a tensor behind a pointer", found.start, found.stop))
            parts.append((region, inside := left & (addresses >= region.start) & (addresses <= region.end - size)))
            left &= ~inside
        return parts

    def store(self, window: Window, index: Array, values: Array, programs: Array, line: Line | None) -> None:
        """Write, and note where one program's value gives way to another's."""
        if window.writers is None:
            window.writers = np.zeros(len(window.data), np.int32)
        earlier = window.writers.take(index)
        replaced = window.read(index) if earlier.any() else None
        window.write(index, values)
        window.writers[index] = programs + 1
        winners = window.writers.take(index) - 1
        self._note(_Clash(window, index, values, programs, winners, line), programs != winners)
        if replaced is not None:
            losers = earlier - 1
            self._note(_Clash(window, index, replaced, losers, winners, line), (losers >= 0) & (losers != winners))

    def note_atomic(self, window: Window, index: Array, before: Array, programs: Array, line: Line | None) -> None:
        """An atomic does not wait for another program's plain store, such as one that clears the sum."""
        if window.writers is not None:
            writers = window.writers.take(index) - 1
            clash = _Clash(window, index, before, writers, programs, line, atomic=True)
            self._note(clash, (writers >= 0) & (writers != programs))

    def _note(self, clash: _Clash, suspect: Array) -> None:
        if len(self._clashes) < _MOST_CLASHES and suspect.any():
            differing = np.flatnonzero(suspect & _differ(clash))[:_ELEMENTS_A_CLASH]
            if differing.size:
                where, values, losers, winners = (array[differing] for array in clash[1:5])
                self._clashes.append(clash._replace(where=where, values=values, losers=losers, winners=winners))

    def races(self, describe_program: Callable[[int], str]) -> list[Fault]:
        """Asked at the end, since programs that repeat each other's steps agree in the end."""
        for clash in self._clashes:
            for found in np.flatnonzero(_differ(clash))[:1]:
                window = clash.window
                element = int(clash.where[found]) - (window.region.start - window.base) // window.data.itemsize
                loser, winner = (describe_program(int(side[found])) for side in (clash.losers, clash.winners))
                place = f"element {element:,} of `{window.region.name}`"
                message = (
                    f"program {loser} stores to {place} while program {winner} updates it atomically"
                    if clash.atomic
                    else f"programs {loser} and {winner} store different values to {place}"
                )
                return [Fault("race", f"{message}, and nothing orders them", python_line=clash.line)]
        return []


def _differ(clash: _Clash) -> Array:
    """From what memory holds now, by more than another order of summation explains."""
    now = clash.window.read(clash.where)
    if now.dtype.kind != "f":
        return np.not_equal(now, clash.values)
    tolerance = {1: 0.25, 2: 2e-2}.get(clash.window.data.itemsize, 1e-5)
    with np.errstate(all="ignore"):
        scale = float(np.abs(now[np.isfinite(now)]).max(initial=0))
        return ~np.isclose(now, clash.values, rtol=0, atol=tolerance * scale, equal_nan=True)
