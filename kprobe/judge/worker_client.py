"""The judge's end of one worker. Nothing that comes from the other end is trusted."""

import os
import re
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from kprobe.build.background import in_background
from kprobe.judge.evidence import EvidenceError
from kprobe.judge.output import Output
from kprobe.judge.resources import JudgeResources
from kprobe.judge.services import WorkerSpec
from kprobe.model import runtime_rules as rules
from kprobe.model.evidence import Evidence
from kprobe.model.extension import BuildFailure, BuildOutcome, BuildRequest
from kprobe.wire import messages as m
from kprobe.wire.channel import ChannelClosedError, ProtocolError
from kprobe.wire.ipc_buffer import NoIpcError, create_ipc_buffer
from kprobe.wire.tensor_transport import TensorTransport, TroubleError
from kprobe.wire.values import put_together

Builds = list[tuple[BuildRequest, BuildOutcome]]

MEMORY_COUNTERS = Path("/proc/vmstat")

_HOUSEKEEPING_SECONDS = 120.0
# Slow on the host and all but idle on the GPU. If timing waited for these, every other job would wait for timing.
_WITHOUT_A_TURN = (m.Import, m.Construct, m.StartProfiler)
_EXCEPTION = re.compile(r"^[\w.]+(?:Error|Exception)\b.*", re.MULTILINE)
_MOST_BUILDS = 64
_BUILDS_AHEAD = min(4, len(os.sched_getaffinity(0)) // 4)
_COMPILE_SECONDS = 300.0
_SLOW_BUILD_SECONDS = 10.0
_REPORT_SECONDS = 20.0
_COUNTER_BYTES = 8


class WorkerClient:
    """Any method raises `EvidenceError` once the worker is of no more use; it has been ended by then."""

    def __init__(self, resources: JudgeResources, order: WorkerSpec, builds: Builds, log: int | None = None) -> None:
        """`log` is the descriptor of the file that compute-sanitizer reports to, if the order asks for that."""
        self._resources, self._device, self._builds = resources, order.device, builds
        self._scratch = resources.services.new_folder()
        self._progress = os.memfd_create("progress")
        os.ftruncate(self._progress, _COUNTER_BYTES)
        self._output = Output()
        descriptors = [self._output.sink, self._progress, *([] if log is None else [log])]
        self._process = resources.services.start_worker(order, self._scratch, descriptors)
        os.close(self._output.sink)
        self._channel = self._process.channel
        self._transport = TensorTransport(self._channel)
        self._tried_ipc_buffer = self._runs_candidate = False
        self._oom_kills = _oom_kills()
        self._ahead, self._foreseen = ThreadPoolExecutor(max(1, _BUILDS_AHEAD)), 0
        self.is_open = True
        self.renew_limits()

    def renew_limits(self) -> None:
        self._build_count, self._compile_allowance = 0, _COMPILE_SECONDS

    def await_confinement(self) -> tuple[str, ...]:
        """Returns the means of confinement that this machine lacks."""
        with self._exchange(_HOUSEKEEPING_SECONDS, takes_turn=False):
            done: m.Done = self._await(m.Done)
        self._runs_candidate = True
        return done.remarks

    def ask(
        self,
        request: m.Request,
        reply: Any,
        storages: Sequence[torch.Tensor] = (),
        *,
        seconds: float = _HOUSEKEEPING_SECONDS,
    ) -> Any:
        if any(storage.is_cuda for storage in storages):
            self._offer_ipc_buffer()
        with self._exchange(seconds, takes_turn=not isinstance(request, _WITHOUT_A_TURN)):
            self._channel.send(request)
            self._transport.send(storages)
            return self._await(reply)

    def fetch(self, most_bytes: int, device: str, part: int | tuple[str, ...] | None) -> Any:
        """The last call's result, or another `part` of what it left; or `Evidence` of why that cannot be right."""
        with self._exchange(_HOUSEKEEPING_SECONDS):
            self._channel.send(m.Fetch(part))
            fetched: m.Fetched = self._await(m.Fetched)
            if fetched.value is None:
                return Evidence(rules.MISMATCH, f"the result holds {fetched.obstacle}")
            sizes = fetched.value.storage_sizes
            if any(size < 0 for size in sizes):
                raise ProtocolError("a negative size")
            if sum(sizes) > most_bytes:
                message = f"the result takes {sum(sizes):,} bytes, far more than the reference's"
                raise EvidenceError(Evidence(rules.MISMATCH, message))
            storages = [torch.empty(size, dtype=torch.uint8, device=device) for size in sizes]
            self._transport.receive(storages)
            return put_together(fetched.value, storages)

    def output(self) -> str:
        return self._output.text()

    def finish(self) -> None:
        """Let the worker end by itself, so that a tool around it completes its report."""
        if self.is_open:
            self._channel.close()
            self._process.wait(_REPORT_SECONDS)
            self.close()

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._ahead.shutdown(wait=False, cancel_futures=True)
            self._process.kill()
            self._process.wait(_HOUSEKEEPING_SECONDS if self._device == "cuda" else 5.0)
            self._process.close()
            self._output.close()
            self._transport.ipc_buffer = None
            os.close(self._progress)
            self._resources.services.remove_folder(self._scratch)

    def _offer_ipc_buffer(self) -> None:
        if self._tried_ipc_buffer or self._device != "cuda":
            return
        self._tried_ipc_buffer = True
        try:
            ipc_buffer, handle = create_ipc_buffer()
        except NoIpcError:
            return
        if not self.ask(m.OpenIpcBuffer(handle), m.Done).remarks:
            self._transport.ipc_buffer = ipc_buffer

    def _await(self, reply: Any) -> Any:
        while True:
            message = self._channel.receive(reply | m.BuildWanted | m.BuildForeseen | m.Compiling | m.Trouble)
            if isinstance(message, m.Trouble):
                raise TroubleError(message.message)
            if isinstance(message, m.BuildWanted):
                self._channel.send(self._build(message.request))
            elif isinstance(message, m.BuildForeseen):
                self._build_ahead(message.request)
            elif isinstance(message, m.Compiling):
                self._await_compiler()
            else:
                return message

    def _await_compiler(self) -> None:
        """Others may time meanwhile. The call's clock stands still, but not for ever: the worker may be lying."""
        assert self._channel.deadline is not None
        began, deadline = time.monotonic(), self._channel.deadline
        self._channel.deadline += self._compile_allowance
        with self._resources.leaving_gpu():
            self._channel.receive(m.Done)
            spent = time.monotonic() - began
        excess = max(0.0, spent - self._compile_allowance)
        self._compile_allowance -= spent - excess
        self._channel.deadline = deadline + time.monotonic() - began - excess
        self._channel.send(m.Done())

    def _build_ahead(self, request: BuildRequest) -> None:
        """Only into the cache, and only on cores that the present build leaves idle."""
        self._foreseen += 1
        if _BUILDS_AHEAD and self._foreseen <= _MOST_BUILDS:
            self._ahead.submit(self._resources.services.build, self._device, request)

    def _build(self, request: BuildRequest) -> BuildOutcome:
        """The call's clock stands still meanwhile: builds have a limit of their own."""
        self._build_count += 1
        if self._build_count > _MOST_BUILDS:
            raise EvidenceError(Evidence(rules.UNPROVEN, f"it asks for more than {_MOST_BUILDS} builds"))
        began = time.monotonic()
        with self._resources.leaving_gpu():
            outcome = (
                self._build_for_gpu(request)
                if self._device == "cuda"
                else self._resources.services.build("cpu", request)
            )
        self._builds.append((request, outcome))
        assert self._channel.deadline is not None
        self._channel.deadline += time.monotonic() - began
        return outcome

    def _build_for_gpu(self, request: BuildRequest) -> BuildOutcome:
        """The search for races needs the emulator's build, which starts after this one or beside a slow one."""
        services, decided, outcome = self._resources.services, threading.Event(), None

        def build_for_emulator() -> None:
            decided.wait(_SLOW_BUILD_SECONDS)
            if not isinstance(outcome, BuildFailure):
                services.build("cpu", request)

        in_background(build_for_emulator)
        outcome = services.build("cuda", request)
        decided.set()
        return outcome

    @contextmanager
    def _exchange(self, seconds: float, *, takes_turn: bool = True) -> Iterator[None]:
        with self._resources.using_gpu() if takes_turn and self._device == "cuda" else self._resources.leaving_gpu():
            self._output.renew_allowance()
            self._channel.deadline = time.monotonic() + seconds
            try:
                yield
                return
            except EvidenceError as error:
                evidence = error.evidence
            except TroubleError as error:
                evidence = _own_fault(str(error))
            except TimeoutError:
                evidence = self._why_late(seconds)
            except ChannelClosedError:
                evidence = self._why_gone()
            except ProtocolError as error:
                evidence = Evidence(
                    rules.TAMPERED, "it writes to the channel between worker and judge", notes=(str(error),)
                )
            except BaseException:
                self.close()  # its late reply would look like tampering to the next request
                raise
            self.close()
        if not self._runs_candidate and evidence.rule is not rules.MACHINE_FAULT:
            evidence = Evidence(rules.MACHINE_FAULT, f"a worker could not start: {evidence.message}", may_pass=True)
        raise EvidenceError(evidence)

    def _why_late(self, seconds: float) -> Evidence:
        if self._output.flooded:
            return Evidence(rules.TIMED_OUT, f"it prints without end, and does not finish in {seconds:g} s")
        if self._device == "cpu" and self._is_finishing_blocks(seconds / 4):
            return Evidence(rules.TOO_SLOW, f"the emulator is still finishing blocks after {seconds:g} s")
        return Evidence(rules.TIMED_OUT, f"it does not finish in {seconds:g} s")

    def _is_finishing_blocks(self, patience: float) -> bool:
        before = os.pread(self._progress, _COUNTER_BYTES, 0)
        until = time.monotonic() + (patience if any(before) else 0)
        while time.monotonic() < until:
            time.sleep(0.05)
            if os.pread(self._progress, _COUNTER_BYTES, 0) != before:
                return True
        return False

    def _why_gone(self) -> Evidence:
        code = self._process.wait(2.0)
        if code == 0:  # it may have failed while the judge was still sending
            with suppress(ChannelClosedError, ProtocolError, TimeoutError):
                return _own_fault(self._channel.receive(m.Trouble).message)
        if code is None:
            return Evidence(rules.DIED, "its process breaks off the connection to the judge")
        if code >= 0:
            return Evidence(rules.DIED, f"its process exits with status {code}")
        if -code == signal.SIGKILL and _oom_kills() > self._oom_kills:
            message = "the worker was killed while the machine was short of memory"
            return Evidence(rules.MACHINE_FAULT, message, may_pass=True)
        return Evidence(rules.DIED, f"its process dies of signal {-code} ({signal.strsignal(-code)})")


def _own_fault(traceback: str) -> Evidence:
    *_, last = _EXCEPTION.findall(traceback) or traceback.strip().splitlines() or [""]
    notes, may_pass = tuple(traceback.splitlines()[-12:-1]), "memory" in last.lower()
    return Evidence(rules.MACHINE_FAULT, f"kprobe's worker failed: {last}", notes=notes, may_pass=may_pass)


def _oom_kills() -> int:
    """How many processes the kernel has killed for want of memory."""
    lines = MEMORY_COUNTERS.read_text().splitlines() if MEMORY_COUNTERS.exists() else []
    return next((int(line.split()[1]) for line in lines if line.startswith("oom_kill ")), 0)
