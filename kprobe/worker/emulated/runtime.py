"""The runtime library's C interface."""

import ctypes
import enum
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_int, c_uint8, c_uint64, c_void_p
from typing import Any, NoReturn, get_args

from kprobe.model.coverage import LineState
from kprobe.model.extension import Line
from kprobe.model.fault import Fault, FaultKind
from kprobe.worker.device_model import DeviceModel
from kprobe.worker.emulated.places import find_place, lines_of

_FAULT_KINDS: tuple[FaultKind, ...] = get_args(FaultKind)
TellOfCapture = CFUNCTYPE(None, c_void_p, c_bool)
RunWork = CFUNCTYPE(c_bool, c_uint64, c_uint64)
_ReceiveName = CFUNCTYPE(None, c_char_p)
_ReceiveLine = CFUNCTYPE(None, c_char_p, c_bool)
_ReceiveFault = CFUNCTYPE(None, c_int, c_char_p, c_char_p, c_char_p)


class NotEmulatedError(NotImplementedError):
    """The judge knows it by its name."""


class Placement(enum.IntEnum):
    """As in emulator/include_common/kpemu/host_abi.h."""

    UNKNOWN, HOST, DEVICE, EITHER = range(4)


class Runtime:
    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path, mode=ctypes.RTLD_GLOBAL)
        bind = self._bind
        self.install_torch_allocator = bind("install_torch_allocator", None)
        self.is_device_memory = bind("is_device_memory", c_bool, c_void_p)
        self.place = bind("place", None, c_void_p, c_uint8)
        self.placement = bind("placement", c_uint8, c_void_p)
        self.model: DeviceModel = bind("device_model", POINTER(DeviceModel))().contents
        self.emulate_device = bind("emulate_device", None, c_int)
        self.exchange_poison = bind("exchange_poison", c_uint64, c_uint64)
        self.count = bind("launch_count", c_uint64)
        self.skip = bind("skip_launches", None, c_bool)
        self.limit_steps = bind("limit_steps", c_uint64, c_uint64, c_bool)
        self.edges_only = bind("edges_only", None, c_bool)
        """While on, large tensors are only reserved, and a launch runs only its last and first blocks."""
        self.has_pending_error = bind("take_pending_error", c_bool)
        """Whether this thread's next `cudaGetLastError` would give an error. Asking clears it."""
        self.count_blocks_into = bind("count_blocks_into", None, c_void_p)
        self.unsupported = bind("unsupported", None, c_char_p, c_char_p, c_int)
        self.create_stream = bind("create_stream", c_uint64, c_bool)
        self.current_stream = bind("current_stream", c_uint64)
        self.set_current_stream = bind("set_current_stream", None, c_void_p)
        self.synchronize_stream = bind("synchronize_stream", None, c_void_p)
        self.synchronize_device = bind("synchronize_device", None)
        self.has_unjoined_work = bind("has_unjoined_work", c_bool, c_void_p)
        self.create_event = bind("create_event", c_void_p)
        self.destroy_event = bind("destroy_event", None, c_void_p)
        self.record_event = bind("record_event", None, c_void_p, c_void_p)
        self.wait_event = bind("wait_event", None, c_void_p, c_void_p)
        self.synchronize_event = bind("synchronize_event", None, c_void_p)
        self.begin_capture = bind("begin_capture", c_void_p, c_void_p)
        self.end_capture = bind("end_capture", c_void_p, c_void_p)
        self.capturing_graph = bind("capturing_graph", c_void_p, c_void_p)
        self.share_graphs = bind("share_graphs", None, TellOfCapture, RunWork)
        self.add_python_work = bind("add_python_work", None, c_void_p, c_uint64)
        self.run_graph = bind("run_graph", c_bool, c_void_p, c_void_p)
        self.destroy_graph = bind("destroy_graph", None, c_void_p)
        self._allocation_at = bind("allocation_at", c_bool, c_uint64, c_void_p)
        self._take_names = bind("take_names", None, _ReceiveName)
        self._take_lines = bind("take_lines", None, _ReceiveLine)
        self._take_faults = bind("take_faults", None, _ReceiveFault)

    def _bind(self, name: str, result: Any, *parameters: Any) -> Any:
        return CFUNCTYPE(result, *parameters)((f"kpemu_{name}", self._library))

    def allocation_at(self, address: int) -> range | None:
        bounds = (c_uint64 * 2)()
        return range(bounds[0], bounds[0] + bounds[1]) if self._allocation_at(address, bounds) else None

    def refuse(self, construct: str) -> NoReturn:
        """The fault stays even if the candidate catches the error, and falls back to PyTorch."""
        self.unsupported(construct.encode(), None, 0)
        raise NotEmulatedError(f"the emulator does not support {construct}")

    def take_names(self) -> list[str]:
        names: list[bytes] = []
        self._take_names(_ReceiveName(names.append))
        return [name.decode(errors="replace") for name in dict.fromkeys(names)]

    def take_lines(self) -> set[tuple[Line, LineState]]:
        records: list[tuple[bytes, bool]] = []
        self._take_lines(_ReceiveLine(lambda *record: records.append(record)))
        states = (LineState.COMPILED, LineState.RAN)
        return {(line, states[has_run]) for site, has_run in records for line in lines_of(site)}

    def take_faults(self) -> list[Fault]:
        """In the order of their occurrence, except that hints of uninitialised reads come last."""
        records: list[tuple[int, bytes, bytes, bytes]] = []
        self._take_faults(_ReceiveFault(lambda *record: records.append(record)))
        faults = [
            Fault(_FAULT_KINDS[kind], message.decode(errors="replace"), find_place(site), find_place(other))
            for kind, message, site, other in records
        ]
        return sorted(faults, key=lambda fault: fault.kind == "uninitialised")
