"""Hold one model, and carry out the judge's requests on it."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache, partial
from typing import Any

import torch
from msgspec.structs import replace

from kprobe.harness.operator import written_by_schema
from kprobe.model.extension import BuildOutcome, BuildRequest, Built
from kprobe.timing.peaks import measure_peaks
from kprobe.wire import messages as m
from kprobe.wire.buffers import with_buffers
from kprobe.wire.channel import Channel
from kprobe.wire.ipc_buffer import NoIpcError, open_ipc_buffer
from kprobe.wire.operators import OperatorLog, allow_tf32, may_use_tf32
from kprobe.wire.state import Snapshot
from kprobe.wire.tensor_transport import TensorTransport
from kprobe.wire.tree import Tree
from kprobe.wire.values import NotPlainError, put_together, take_apart
from kprobe.wire.weights import describe_weights, named_state
from kprobe.worker import extensions
from kprobe.worker.arguments import Arguments, holding
from kprobe.worker.backward import BackwardPass
from kprobe.worker.device import Device, Elapsed
from kprobe.worker.eager import EagerStance
from kprobe.worker.gpu import GpuDevice
from kprobe.worker.held_result import HeldResult
from kprobe.worker.integrity import Integrity, lazy_part
from kprobe.worker.large import WithoutTouching, enlarged, last_copy
from kprobe.worker.loading import LoadedSubmission
from kprobe.worker.observers import LaunchObserver
from kprobe.worker.profiling import Profiler, nvtx_range, start_profiler
from kprobe.worker.raised import describe_error
from kprobe.worker.threads import await_threads, slow_threads
from kprobe.worker.tracing import LaunchTail, Tracer
from kprobe.worker.weights import WeightLoader, has_loader

_TF32_USERS = ("mm", "convolution")


class RequestHandler:
    _submission: LoadedSubmission
    _model: torch.nn.Module
    _weights: WeightLoader

    def __init__(self, channel: Channel, device: Device, observer: LaunchObserver) -> None:
        self._channel, self._transport = channel, TensorTransport(channel)
        self._device, self._observer = device, observer
        observer.native.append(device.launches)
        self._arguments = Arguments(device)
        self._result: Any = None
        self._held = HeldResult()
        self._rewinds = False
        self._first_state: Snapshot | None = None
        self._launches_at_return = 0
        self._skipped_trace: Tracer | None = None
        self._building = threading.Lock()
        extensions.intercept(self._build, self._before_load, self._foresee)
        observer.while_compiling = self._compiling
        self._eager = EagerStance()
        self._integrity = Integrity()

    def handle(self, request: m.Request) -> None:
        match request:
            case m.Import():
                self._channel.send(self._import(request))
            case m.Construct():
                self._channel.send(self._construct(request))
            case m.Adopt():
                self._channel.send(self._adopt())
            case m.SetWeights():
                self._channel.send(self._set_weights(self._receive(request.weights)))
            case m.ListUnloaded():
                self._channel.send(m.Done(self._weights.unloaded))
            case m.Load():
                self._transport.receive(self._arguments.make_room(request.slot, request.inputs))
                self._channel.send(m.Done())
            case m.Unload():
                self._result = self._skipped_trace = None
                self._arguments, self._held = Arguments(self._device), HeldResult()
                self._device.release_memory()
                self._channel.send(m.Done())
            case m.OpenIpcBuffer():
                self._channel.send(self._open_ipc_buffer(request.handle))
            case m.CallRequest():
                self._channel.send(self._call(request))
            case m.Backward():
                self._channel.send(self._backward(request))
            case m.CallLarge():
                self._channel.send(self._call_large(request))
            case m.StartProfiler():
                start_profiler()
                self._channel.send(m.Done())
            case m.MeasurePeaks():
                self._channel.send(measure_peaks())
            case m.Fetch():
                self._send(self._part(request.part))
            case m.Settle():
                self._channel.send(self._settle())

    def _build(self, request: BuildRequest) -> BuildOutcome:
        with self._building:
            self._channel.send(m.BuildWanted(request))
            outcome: BuildOutcome = self._channel.receive(BuildOutcome)
        return outcome

    def _foresee(self, request: BuildRequest) -> None:
        with self._building:
            self._channel.send(m.BuildForeseen(request))

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        # Another thread could speak while the judge expects a tensor's bytes.
        if threading.current_thread() is not threading.main_thread() or not self._building.acquire(blocking=False):
            yield
            return
        try:
            self._channel.send(m.Compiling())
            yield
        finally:
            self._channel.send(m.Done())
            self._channel.receive(m.Done)
            self._building.release()

    def _before_load(self, built: Built) -> None:
        self._observer.used_tf32 |= built.uses_tf32

    def _receive(self, tree: Tree, *, on_device: bool = True) -> Any:
        sizes = tree.storage_sizes
        storages = [
            self._device.allocate(n) if on_device else torch.empty(n, dtype=torch.uint8, device="cpu") for n in sizes
        ]
        self._transport.receive(storages)
        return put_together(tree, storages)

    def _import(self, request: m.Import) -> m.Imported | m.Raised:
        allow_tf32(request.tf32)
        self._submission, self._observer.tuned = LoadedSubmission(request), dict(request.tuned)
        try:
            with self._device.active():
                self._submission.execute()
                self._observer.get_ready()
        except BaseException as error:
            return self._failed_set_up(error)
        return m.Imported(self._submission.prebuilt_libraries(), self._integrity.violations())

    def _construct(self, request: m.Construct) -> m.Constructed | m.Raised:
        arguments, sized_globals = self._receive(request.arguments, on_device=False)
        self._observer.at_declared_size = request.construct_options.at_declared_size
        self._rewinds, self._first_state = request.construct_options.rewinds, None
        try:
            with self._device.active():
                self._model = self._submission.construct(arguments, sized_globals, request.construct_options)
                self._weights, written = WeightLoader(self._model), written_by_schema(self._model.forward)
                return m.Constructed(describe_weights(self._model), has_loader(self._model), written)
        except BaseException as error:
            return self._failed_set_up(error)

    def _adopt(self) -> m.Done | m.Raised:
        try:
            with self._device.active():
                self._device.adopt(self._model)
        except BaseException as error:
            return self._failed_set_up(error)
        self._launches_at_return = self._observer.count()
        return m.Done()

    def _set_weights(self, weights: dict[str, torch.Tensor]) -> m.Done | m.Raised:
        self._rewind()
        self._first_state, before = None, self._observer.count()
        try:
            with self._device.active():
                return m.Done(self._weights.load(weights))
        except BaseException as error:
            return self._failed_set_up(error)
        finally:
            self._launches_at_return += self._observer.count() - before  # a hook may pack them with a kernel

    def _failed_set_up(self, error: BaseException) -> m.Raised:
        """What the emulator refused may be all that the error is about."""
        raised = describe_error(error, self._submission.path)
        faults = self._observer.take_faults() if self._observer.emulated else []
        refusals = [fault.message for fault in faults if fault.kind == "unsupported"]
        return replace(raised, kind="NotEmulatedError", message=refusals[0]) if refusals else raised

    def _rewind(self) -> None:
        if self._first_state:
            self._first_state.restore()
        elif self._rewinds:
            self._first_state = Snapshot(self._model)

    def _open_ipc_buffer(self, handle: bytes) -> m.Done:
        try:
            self._transport.ipc_buffer = open_ipc_buffer(handle)
        except NoIpcError as error:
            return m.Done((str(error),))
        return m.Done()

    def _has_launched_since(self) -> bool:
        return self._observer.count() != self._launches_at_return

    def _call(self, request: m.CallRequest) -> m.Called:
        self._result = None
        if not request.continues:
            self._rewind()
        inputs = self._arguments.prepare(request)
        log = OperatorLog() if request.poison is not None and any(map(may_use_tf32, _TF32_USERS)) else None
        tracer = Tracer([inputs, named_state(self._model)], self._observer.count) if request.trace else None
        is_emulated = not isinstance(self._device, GpuDevice)
        tail = LaunchTail(self._observer.count) if request.outlives_the_cut and is_emulated else None
        call, profiler = self._submission.callable(self._model), None
        if request.profile and isinstance(self._device, GpuDevice):
            profiler = Profiler(self._model, self._device, request.label)
            call = profiler.around(call, request.hold_milliseconds)
        with ExitStack() as stack:
            self._observer.skip(request.skip_launches)
            stack.callback(self._observer.skip, False)
            stack.enter_context(nvtx_range(request.label))
            stack.enter_context(torch.set_grad_enabled(request.gradients))
            # Output buffers are made inside a call only to be poisoned, so that no clock counts them.
            arguments = inputs if request.poison is not None else with_buffers(inputs)
            called = self._run(lambda: call(*arguments), request, [log, tracer, tail, profiler])
        if called.device_lost:
            return called
        self._arguments.take_back(inputs)
        changed = self._arguments.changed()
        written = [self._result, [inputs[position] for position in changed]]
        trace = tracer.finish(written, self._skipped_trace) if tracer and not called.lazy else None
        self._skipped_trace = tracer if request.skip_launches else None
        if request.result == "hold" and not called.lazy:
            self._held = HeldResult(self._result, inputs)
        return replace(
            called,
            changed_inputs=changed,
            returned_inputs=() if called.lazy else holding(self._result, inputs, changed),
            tf32=self._observer.used_tf32 or bool(log and any(map(may_use_tf32, log.names))),
            trace=trace,
            ends_with_launch=tail is not None and tail.is_empty,
            overwrote_result=request.result == "check_held" and self._held.was_overwritten(),
            profile=profiler.trace if profiler else None,
            profile_is_too_long=profiler is not None and profiler.is_too_long,
        )

    def _run(self, call: Any, request: m.CallRequest, watches: list[Any]) -> m.Called:
        before, allocations = self._observer.count(), self._device.count_allocations()
        launched_between_calls = before != self._launches_at_return
        raised: m.Raised | None = None
        elapsed: Elapsed | None = None

        def counted() -> Any:
            try:
                return call()
            finally:
                self._launches_at_return = self._observer.count()

        @cache
        def audit() -> tuple[tuple[str, ...], int]:
            return self._integrity.violations(), self._device.count_allocations() - allocations

        self._observer.begin_call(request)
        try:
            with ExitStack() as stack:
                stack.enter_context(self._device.active())
                if request.edges_only:
                    stack.enter_context(self._device.reserving())
                if self._observer.emulated or request.poison is not None or request.trace or request.as_written:
                    stack.enter_context(self._eager.held())
                if request.poison is not None:
                    stack.enter_context(self._device.poisoned(request.poison))
                    stack.enter_context(slow_threads())
                for watch in filter(None, watches):
                    stack.enter_context(watch)
                self._result, elapsed = self._device.run(
                    counted, audit, cold_cache=request.cold_cache, head_start=request.head_start
                )
        except BaseException as error:
            raised = describe_error(error, self._submission.path)
        tampered, allocated = audit()
        return m.Called(
            launches=self._launches_at_return - before,
            kernels=tuple(self._observer.take_names()),
            raised=raised,
            allocations=allocated,
            defines_kernels=self._observer.defines_kernels,
            tuned=self._observer.tuned,
            steps=self._observer.limit_steps(0),
            faults=tuple(self._observer.take_faults()),
            left_error=self._device.launches.has_pending_error(),
            undefined_loads=tuple(sorted(self._observer.undefined_loads)),
            definitions=self._observer.definitions,
            lines=self._observer.take_lines(),
            configurations=self._observer.configurations,
            forced=tuple(self._observer.forced.items()),
            device_lost=self._device.is_lost(),
            tampered=tampered,
            lazy=lazy_part(self._result),
            unjoined=self._device.take_unjoined() or launched_between_calls or self._has_launched_since(),
            device_time=elapsed and elapsed.device,
            wall_time=elapsed and elapsed.wall,
            overhang=elapsed and elapsed.unjoined,
        )

    def _backward(self, request: m.Backward) -> m.Called:
        backward = BackwardPass(self._model, self._arguments, self._result, self._receive(request.upstream))
        work = partial(backward.repeated, self._model) if request.is_repeated else backward.once
        self._observer.skip(request.skip_launches)
        called = self._run(work, m.CallRequest(poison=request.poison, poisoned_loads=request.poisoned_loads), [])
        self._observer.skip(False)
        return called if called.device_lost else replace(called, overwrote=backward.overwritten())

    def _call_large(self, request: m.CallLarge) -> m.Called:
        self._result = None
        self._rewind()
        small, is_emulated = self._arguments.prepare(m.CallRequest()), self._observer.emulated

        def call() -> Any:
            inputs = enlarged(small, request, edges_only=is_emulated)
            with WithoutTouching() if is_emulated else nullcontext():
                return last_copy(self._model(*inputs), request.copies)

        how = m.CallRequest(
            poison=request.poison, poisoned_loads=(), most_steps=request.most_steps, edges_only=is_emulated
        )
        with torch.no_grad():
            return self._run(call, how, [])

    def _part(self, part: int | tuple[str, ...] | None) -> Any:
        if isinstance(part, tuple):
            return {name: buffer for name, buffer in named_state(self._model).items() if name in part}
        return self._result if part is None else self._arguments.inputs[part]

    def _send(self, value: Any) -> None:
        try:
            tree, storages = take_apart(value, keep_layout=False)
        except (NotPlainError, RecursionError) as error:
            self._channel.send(m.Fetched(None, str(error)))
        else:
            self._channel.send(m.Fetched(tree))
            self._transport.send(storages)

    def _settle(self) -> m.Called:
        await_threads()
        return m.Called(unjoined=self._has_launched_since())
