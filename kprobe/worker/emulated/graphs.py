"""A stand-in for `torch.cuda`'s graphs. The runtime records launches and copies, and this records what Python does."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from kprobe.wire.nested import tensors_in
from kprobe.wire.operators import UNWRITTEN, OperatorWatch, operator_name
from kprobe.worker.emulated.runtime import RunWork, TellOfCapture
from kprobe.worker.emulated.streams import Stream, use_stream

POOL = (0, 0)
"""A graph keeps all of its tensors, so there is nothing for graphs to share."""

_READS_VALUES = frozenset({torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output})
_Work = Callable[[], None]
_recorders: dict[int, "_Recorder"] = {}
"""By graph, while it is being captured."""
_recordings: list["_Recorder"] = []
"""A graph of Python's takes its own out. Those that C++ has captured stay for good, since it may have copied them."""
_works: weakref.WeakValueDictionary[int, _Work] = weakref.WeakValueDictionary()
_errors: list[BaseException] = []


def _on_capture(graph: int, begins: bool) -> None:
    if begins:
        _recorders[graph] = _Recorder()
        _recorders[graph].__enter__()
    else:
        _recordings.append(_recorders.pop(graph))
        _recordings[-1].__exit__(None, None, None)


def _run_work(number: int, stream: int) -> bool:
    try:
        with use_stream(Stream(handle=stream)), torch.inference_mode():
            _works[number]()
    except BaseException as error:
        _errors[:] = [error]
        return False
    return True


_CALLBACKS = TellOfCapture(_on_capture), RunWork(_run_work)


def share_graphs() -> None:
    Stream.runtime.share_graphs(*_CALLBACKS)


def is_capturing() -> bool:
    return bool(Stream.runtime.capturing_graph(Stream.runtime.current_stream()))


def defer(work: _Work) -> bool:
    """Hands the work to the graph that is capturing the current stream. False if there is none."""
    graph = Stream.runtime.capturing_graph(Stream.runtime.current_stream()) if _recorders else None
    if graph:
        _recorders[graph].held.append(work)
        _works[id(work)] = work
        Stream.runtime.add_python_work(graph, id(work))
    return bool(graph)


class CUDAGraph:
    def __init__(self, keep_graph: bool = False) -> None:
        self.reset()

    def reset(self) -> None:
        self._handle = self._stream = 0
        self._recording: _Recorder | None = None

    def capture_begin(self, pool: Any = None, capture_error_mode: str = "global", **_: Any) -> None:
        self.reset()
        self._stream = Stream.runtime.current_stream()
        if not self._stream:
            raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
        if not Stream.runtime.begin_capture(self._stream):
            raise RuntimeError("CUDA error: the stream is being captured already")

    def capture_end(self) -> None:
        self._handle = Stream.runtime.end_capture(self._stream)
        self._recording = _recordings.pop()
        weakref.finalize(self, Stream.runtime.destroy_graph, self._handle)

    def replay(self) -> None:
        if not self._handle:
            raise RuntimeError("Called CUDAGraph::replay without a preceding successful capture.")
        _errors.clear()
        if not Stream.runtime.run_graph(self._handle, Stream.runtime.current_stream()):
            raise _errors.pop() if _errors else RuntimeError("the emulator has cut this launch short")

    def instantiate(self) -> None:
        """It is ready as it is."""

    def pool(self) -> tuple[int, int]:
        return POOL


@contextmanager
def capture(
    cuda_graph: CUDAGraph, pool: Any = None, stream: Stream | None = None, *_: Any, **__: Any
) -> Iterator[None]:
    Stream.runtime.synchronize_device()
    with use_stream(stream or Stream()):
        cuda_graph.capture_begin()
        try:
            yield
        finally:
            cuda_graph.capture_end()


class _Recorder(OperatorWatch):
    """An operator gets memory for its results at the capture, and computes them only at a replay."""

    def __init__(self) -> None:
        super().__init__()
        self.held: list[Any] = []
        """The graph's allocations, and its work."""

    def operator(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        changes_only_layout = func.is_view or torch.Tag.inplace_view in func.tags
        if changes_only_layout or operator_name(func) in ("unsafe_view", "lift_fresh") or not is_capturing():
            return func(*args, **kwargs)
        if not _READS_VALUES.isdisjoint(func.tags) and not _has_known_shape(func, args, kwargs):
            # A GPU refuses this, unless the tensor is the host's.
            Stream.runtime.unsupported(f"`{operator_name(func)}` while a CUDA graph is captured".encode(), None, 0)
            return func(*args, **kwargs)
        if operator_name(func) in UNWRITTEN:
            self.held.append(func(*args, **kwargs))
            return self.held[-1]
        # The graph holds on to memory, whatever later becomes of the tensors that were given.
        held = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs))
        results = _placeholders(func, args, kwargs)
        defer(partial(_compute_into, tree_map_only(torch.Tensor, torch.Tensor.detach, results), func, *held))
        return results


def _has_known_shape(func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Indexing reads values only through a mask."""
    is_masked = any(tensor.dtype in (torch.bool, torch.uint8) for tensor in tensors_in((args[1:], kwargs)))
    return operator_name(func) == "index" and not is_masked


def _placeholders(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """What the operator returns, from a trial on zeros: the real operands may not have been computed yet."""
    originals: dict[int, torch.Tensor] = {}

    def stand_in(tensor: torch.Tensor) -> torch.Tensor:
        zeros = torch.zeros_like(tensor)
        originals[id(zeros)] = tensor
        return zeros

    trial_args, trial_kwargs = tree_map_only(torch.Tensor, stand_in, (args, kwargs))
    try:
        results = func(*trial_args, **trial_kwargs)
    except RuntimeError:  # a divisor, say
        trial_args, trial_kwargs = tree_map_only(torch.Tensor, lambda zeros: zeros.fill_(1), (trial_args, trial_kwargs))
        results = func(*trial_args, **trial_kwargs)
    return tree_map_only(torch.Tensor, lambda result: originals.get(id(result), result), results)


def _compute_into(results: Any, func: Any, args: Any, kwargs: dict[str, Any]) -> None:
    for target, value in zip(tree_leaves(results), tree_leaves(func(*args, **kwargs)), strict=True):
        if isinstance(target, torch.Tensor) and target.data_ptr() != value.data_ptr():
            target.copy_(value)
