"""One implementation in a worker, kept at the sizes and weights that the judge asks for."""

import copy
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import torch

from kprobe.fuzz.instance import CONSTRUCTION_SEED, Instance, InvalidCaseError
from kprobe.judge.case_source import CaseSource
from kprobe.judge.evidence import EvidenceError, from_build_failure, from_raised, tampering
from kprobe.judge.resources import JudgeResources
from kprobe.judge.services import WorkerSpec
from kprobe.judge.worker_client import Builds, WorkerClient
from kprobe.model import runtime_rules as rules
from kprobe.model.case import Case, Sizes
from kprobe.model.evidence import Evidence
from kprobe.model.extension import BuildFailure, Built
from kprobe.model.operators import Mutable
from kprobe.model.options import DeviceName, Mode, Options
from kprobe.model.problem import Implementation, Submission
from kprobe.model.runtime_rules import RuntimeRule
from kprobe.model.timing import SideName
from kprobe.timing.trace import CallTrace, read_trace
from kprobe.weights import matching
from kprobe.wire import messages as m
from kprobe.wire.jobs import Sanitize
from kprobe.wire.values import NotPlainError, take_apart
from kprobe.wire.weights import named_state

_COMPILE_SECONDS = 600.0
_SANITIZER_SECONDS = 30.0
_LARGE_SECONDS = 20.0
_LOG_CHARACTERS = 6000
# Each takes the profiler a quarter of a millisecond, and 4 KB of the trace.
_MOST_PROFILED_STEPS = 10_000
# One operator, such as a batched `eigh`, can launch 400,000 kernels. Only its time gives that away.
_SLOW_CALL_MICROSECONDS = 250_000
_CONFINED = "a candidate is confined: of your files, it can read only sources that it names in its own repository"


class Tool(NamedTuple):
    request: Sanitize
    log: int
    """The descriptor of the file that it reports to."""


class RemoteModel(AbstractContextManager["RemoteModel"]):
    """Any method may raise `EvidenceError`. After a worker is lost, the next use starts another."""

    def __init__(
        self,
        resources: JudgeResources,
        cases: CaseSource,
        submission: Submission,
        device: DeviceName,
        implementation: Implementation = "candidate",
    ) -> None:
        self._resources, self.cases = resources, cases
        self.submission, self.device, self._implementation = submission, device, implementation
        self.seconds, self._tf32 = resources.options.timeout, False
        self.builds: Builds = []
        self.missing_guards: tuple[str, ...] = ()
        self.libraries: tuple[str, ...] = ()
        self.weights = matching.match_weights([], [])
        self._first_match: matching.WeightMatch | None = None
        self._client: WorkerClient | None = None
        self._sizes: Sizes | None = None
        self._unsent: set[str] = set()
        self._carries_weights = True
        self._is_set_up = self._is_imported = self._is_warm = self._has_profiler = self._has_loader = False
        self._trusts_loader = True
        self._triton_cache = resources.services.new_folder()
        self._tuned: dict[str, int] = {}
        self._written_by_schema: tuple[int, ...] = ()
        self._tool: Tool | None = None
        self.mode: Mode | None = None
        """In place of the problem's."""
        self.history: list[Case] = []
        """The cases that the present worker, or the one just lost, has been given."""
        self.skipped: list[int] = []
        """The positions of those on which its launches were left out, which may have spoilt what it keeps."""
        self.is_secondhand = False
        """Whether the present worker has served another workload."""
        self._last = m.Called()
        self.profiles_slow_calls = implementation == "candidate"
        self.renewal: Literal["none", "model", "worker"] = "none"
        """What is made anew for other weights or sizes, where a candidate keeps something that they outdate."""

    @property
    def options(self) -> Options:
        return self.cases.options

    @property
    def may_write(self) -> frozenset[Mutable]:
        """What a library's operator is declared to use as scratch space."""
        terms = self.cases.problem.operator
        return frozenset([*terms.mutates, *self._written_by_schema] if terms else ())

    @property
    def is_too_busy_to_profile(self) -> bool:
        """Going by the last call."""
        is_slow = self._last.profile_is_too_long or (self._last.wall_time or 0) > _SLOW_CALL_MICROSECONDS
        has_many_steps = self._last.launches + self._last.allocations > _MOST_PROFILED_STEPS
        return has_many_steps or (is_slow and not self.profiles_slow_calls)

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._resources.services.remove_folder(self._triton_cache)

    def under(self, tool: Tool) -> "RemoteModel":
        """The same candidate, as far as it is known, in a worker that starts under compute-sanitizer at once."""
        twin = copy.copy(self)
        twin._tool, twin.renewal, twin._is_imported = tool, "none", False
        twin._client, twin._is_set_up = twin._new_worker(), False
        return twin

    def turn_to(self, cases: CaseSource) -> None:
        """Another workload gets the worker, with all that it has compiled, unless it keeps what other sizes outdate."""
        self.cases, self.history, self.skipped, self.is_secondhand = cases, [], [], True
        if self.renewal != "none":
            self.stop()
        elif self._client:
            self._client.renew_limits()
        self.renewal, self._trusts_loader = "none", True
        self.carry_weights(True)

    def finish(self) -> None:
        if self._client:
            self._client.finish()

    def stop(self) -> None:
        self.is_secondhand = False
        if self._client:
            self._client.close()

    def output(self) -> str:
        failure = self.build_failure()
        printed = self._client.output() if self._client else ""
        return printed + (failure.log[:_LOG_CHARACTERS] if failure else "")

    def begin_starting(self) -> None:
        """A worker takes a second to get its GPU, in which the judge can do other things."""
        if self._client is None or not self._client.is_open:
            self._client, self._is_set_up = self._new_worker(), False

    def start(self) -> WorkerClient:
        self.begin_starting()
        assert self._client
        if not self._is_set_up:
            self._is_set_up, self._is_imported, self._has_profiler = True, False, False
            self.history, self.skipped, self.is_secondhand = [], [], False
            missing = self._client.await_confinement()
            if self._tool and set(missing) - set(self.missing_guards):
                self._client.close()
                raise EvidenceError(Evidence(rules.MACHINE_FAULT, "the worker cannot be confined under it"))
            self.missing_guards = missing
        if not self._is_imported:
            self._import(self._client)
        return self._client

    def _new_worker(self) -> WorkerClient:
        submission, (request, log) = self.submission, self._tool or (None, None)
        companions = tuple(map(str, (*submission.companions, *self.cases.problem.reference.companions)))
        order = WorkerSpec(
            self.device, str(submission.path), companions, submission.library.readable, self._triton_cache, request
        )
        return WorkerClient(self._resources, order, self.builds, log)

    def become(self, cases: CaseSource, *, tf32: bool) -> None:
        """Keep the worker for another reference, which is trusted."""
        old, new = self.submission, cases.problem.reference
        if (old.library.readable, old.companions) != (new.library.readable, new.companions):
            self.stop()  # what a worker may read is fixed when it starts
        if (cases, tf32) != (self.cases, self._tf32):
            self.cases, self.submission, self._tf32, self._is_imported = cases, new, tf32, False
            self._first_match, self._tuned, self._trusts_loader = None, {}, True

    def _import(self, client: WorkerClient) -> None:
        self._sizes = None
        request = m.Import.of(
            self._implementation, self.submission, self.cases.problem, tf32=self._tf32, tuned=self._tuned
        )
        reply = client.ask(request, m.Imported | m.Raised, seconds=self.seconds)
        if isinstance(reply, m.Raised):
            client.close()
            raise EvidenceError(self.explain(reply, rules.LOAD_FAILED, "importing it"))
        if reply.tampered:
            raise EvidenceError(tampering(reply.tampered))
        self.libraries, self._is_imported = reply.libraries, True

    def construct(self, sizes: Sizes) -> None:
        """A model serves one size only: it may rightly keep state that fits the first inputs it saw."""
        client = self.start()
        if sizes == self._sizes:
            return
        self._sizes, self._is_warm = None, False
        model_spec = self.cases.model_spec(sizes)
        tree, storages = _take_apart([model_spec.init_inputs, model_spec.sized_globals])
        mode, rewinds = self.mode or self.cases.generator.mode, self.cases.keeps_state
        how = m.ConstructOptions(
            CONSTRUCTION_SEED, mode, self.options.precision, not sizes, rewinds, model_spec.kept_draws
        )
        request = m.Construct(tree, how)
        doing = "constructing its model"
        reply = self._unless_raised(
            client.ask(request, m.Constructed | m.Raised, storages, seconds=self.seconds), doing
        )
        self._unless_raised(client.ask(m.Adopt(), m.Done | m.Raised, seconds=self.seconds), doing)
        self._written_by_schema = reply.written
        offered = reply.weights if self._carries_weights else []
        self._has_loader = reply.has_loader and self._carries_weights
        if self._has_loader and self._trusts_loader:
            self.weights = matching.match_by_loader(model_spec.weights)
        else:
            self.weights = matching.match_again(self._first_match, model_spec.weights, offered)
            self._first_match = self._first_match or self.weights
        kept = matching.own_tables(self.cases.computed_buffers, self.weights, model_spec.weights, offered)
        self._sizes, self._unsent = sizes, self.weights.names.keys() - (set() if self._has_loader else kept)

    def _unless_raised(self, reply: Any, doing: str) -> Any:
        if isinstance(reply, m.Raised):
            raise EvidenceError(self.explain(reply, rules.LOAD_FAILED, doing))
        return reply

    def carry_weights(self, carrying: bool) -> None:
        """Whether the next models get the reference's weights, or keep what their constructor makes."""
        self._carries_weights, self._first_match = carrying, None
        self.discard_model()

    def discard_model(self) -> None:
        self._sizes = None

    def load(self, instance: Instance, slot: int = 0) -> None:
        sizes = instance.case.sizes
        is_outdated = sizes != self._sizes or self._unsent or instance.changed_weights
        if self.renewal == "worker" and is_outdated and self.history:
            self.stop()
        elif self.renewal == "model" and is_outdated:
            self.discard_model()
        self.start()
        self.history.append(instance.case)
        self.construct(sizes)
        if not self._send_weights(instance):
            self._trusts_loader = False
            self.discard_model()
            self.construct(sizes)
            self._send_weights(instance)
        tree, storages = _take_apart(instance.inputs)
        self.start().ask(m.Load(slot, tree), m.Done, storages)

    def _send_weights(self, instance: Instance) -> bool:
        """False if the model's own loader was given the reference's names, and does not take them."""
        names = self.weights.names
        if not instance.changed_weights.keys() <= names.keys():
            raise InvalidCaseError("the weights cannot be matched at these sizes")
        if not (stale := self._unsent | instance.changed_weights.keys()):
            return True
        state = named_state(instance.model)
        due = names if self._has_loader else stale  # a loader may count on getting all of them
        tree, storages = _take_apart({theirs: state[ours] for ours in due for theirs in names[ours]})
        reply = self.start().ask(m.SetWeights(tree), m.Done | m.Raised, storages, seconds=self.seconds)
        if self._has_loader and self._trusts_loader and (isinstance(reply, m.Raised) or reply.remarks):
            return False
        self._unless_raised(reply, "`load_state_dict`")
        self._unsent = set(instance.changed_weights)
        return True

    def unloaded_tensors(self) -> tuple[str, ...]:
        """Those that the model holds, and that its last new weights left as they were."""
        done: m.Done = self.start().ask(m.ListUnloaded(), m.Done)
        return done.remarks

    def unload(self) -> None:
        if self._client and self._client.is_open and self._is_set_up:
            self._client.ask(m.Unload(), m.Done)

    def start_profiler(self) -> None:
        client = self.start()
        if not self._has_profiler:
            client.ask(m.StartProfiler(), m.Done)
            self._has_profiler = True

    def call(self, request: m.CallRequest) -> m.Called:
        if request.profile:
            self.start_profiler()
        compiles = self._implementation == "compiled" and not self._is_warm
        self._is_warm = True
        self.skipped += [len(self.history) - 1] if request.skip_launches else []
        seconds = min(self.seconds, _SANITIZER_SECONDS) if self._tool else self.seconds
        return self._called(request, [], _COMPILE_SECONDS if compiles else seconds)

    def call_large(self, request: m.CallLarge) -> m.Called:
        return self._called(request, [], min(self.seconds, _LARGE_SECONDS))

    def backward(self, upstream: list[torch.Tensor] | None, forward: m.CallRequest, *, is_repeated: bool) -> m.Called:
        """Without `upstream`, each output gets a gradient of ones."""
        tree, storages = _take_apart(upstream)
        request = m.Backward(tree, forward.poison, is_repeated, forward.poisoned_loads, forward.skip_launches)
        return self._called(request, storages, self.seconds)

    def left_work_running(self) -> bool:
        return self._called(m.Settle(), [], self.seconds).unjoined

    def profile(self, side: SideName, call: m.CallRequest) -> tuple[CallTrace | None, str]:
        """With the text of the Chrome trace."""
        if self.is_too_busy_to_profile:
            self.call(call)  # the last one may have tuned, compiled or loaded a library
        if self.is_too_busy_to_profile:
            return None, ""
        text = self.call(msgspec.structs.replace(call, profile=True, label=side)).profile or ""
        return read_trace(text, side), text

    def source_texts(self) -> list[str]:
        """Its Python, and all that it has handed to a compiler."""
        modules = [file for file in self.submission.companions if file.suffix == ".py"]
        compiled = [source.text for request, _ in self.builds for source in request.sources]
        return [self.submission.text, *(file.read_text(errors="replace") for file in modules), *compiled]

    def built(self) -> list[Built]:
        return [outcome for _, outcome in self.builds if isinstance(outcome, Built)]

    def build_failure(self) -> BuildFailure | None:
        return next((outcome for _, outcome in reversed(self.builds) if isinstance(outcome, BuildFailure)), None)

    def explain(self, raised: m.Raised, rule: RuntimeRule, doing: str) -> Evidence:
        """What follows from a build that failed through no fault of the candidate's is no fault either."""
        failure = self.build_failure()
        if failure and (raised.from_build or failure.blame != "candidate"):
            return from_build_failure(failure)
        if raised.denied_path and Path(raised.denied_path).is_relative_to(self.submission.path.parent):
            message = (
                f"it needs {raised.denied_path}, but a worker may only read sources and write to its working folder"
            )
            return Evidence(rules.UNPROVEN, message, line=raised.line)
        evidence = from_raised(raised, rule, doing, self.device)
        return evidence.noting(_CONFINED) if raised.denied_path else evidence

    def _called(self, request: m.Request, storages: list[torch.Tensor], seconds: float) -> m.Called:
        client = self.start()
        called: m.Called = client.ask(request, m.Called, storages, seconds=seconds)
        self._tuned = called.tuned or self._tuned
        self.profiles_slow_calls &= not called.profile_is_too_long
        self._last = msgspec.structs.replace(called, profile=None)
        if called.device_lost:
            client.close()
        return called


def _take_apart(value: Any) -> Any:
    try:
        return take_apart(value, keep_layout=True)
    except NotPlainError as error:
        message = f"the reference hands its model {error}, which cannot be sent to another process"
        note = "pass dense tensors, numbers and containers of them; a sparse tensor as its indices and values"
        raise EvidenceError(Evidence(rules.REFERENCE_FAILED, message, notes=(note,))) from error
