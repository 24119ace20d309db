"""Stand-ins for `torch.cuda`'s streams and events. Work runs at once, and the runtime notes what waits for what."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from kprobe.worker.emulated.runtime import Runtime
from kprobe.worker.emulated.tensors import GPU


class Stream:
    runtime: ClassVar[Runtime]
    device = GPU
    device_index = 0

    def __init__(self, device: Any = None, priority: int = 0, *, handle: int | None = None) -> None:
        self.priority = priority
        self.cuda_stream: int = self.runtime.create_stream(False) if handle is None else handle
        self._outer: list[Stream] = []

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other.cuda_stream == self.cuda_stream

    def __hash__(self) -> int:
        return self.cuda_stream

    def __enter__(self) -> "Stream":
        self._outer.append(current_stream())
        set_stream(self)
        return self

    def __exit__(self, *_: object) -> None:
        set_stream(self._outer.pop())

    def synchronize(self) -> None:
        self.runtime.synchronize_stream(self.cuda_stream)

    def query(self) -> bool:
        self.synchronize()
        return True

    def record_event(self, event: "Event | None" = None) -> "Event":
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: "Event") -> None:
        event.wait(self)

    def wait_stream(self, stream: "Stream") -> None:
        self.wait_event(stream.record_event())


class Event:
    def __init__(self, *_: Any, **__: Any) -> None:
        self.cuda_event: int = Stream.runtime.create_event()
        weakref.finalize(self, Stream.runtime.destroy_event, self.cuda_event)

    def record(self, stream: Stream | None = None) -> None:
        Stream.runtime.record_event(self.cuda_event, (stream or current_stream()).cuda_stream)

    def wait(self, stream: Stream | None = None) -> None:
        Stream.runtime.wait_event((stream or current_stream()).cuda_stream, self.cuda_event)

    def synchronize(self) -> None:
        Stream.runtime.synchronize_event(self.cuda_event)

    def query(self) -> bool:
        self.synchronize()
        return True

    def elapsed_time(self, end_event: "Event") -> float:
        """Emulated time means nothing. A constant keeps a candidate's own tuning repeatable."""
        return 1.0


def current_stream(device: Any = None) -> Stream:
    return Stream(handle=Stream.runtime.current_stream())


def default_stream(device: Any = None) -> Stream:
    return Stream(handle=0)


def external_stream(stream_ptr: int, device: Any = None) -> Stream:
    return Stream(handle=stream_ptr)


def set_stream(stream: Stream) -> None:
    Stream.runtime.set_current_stream(stream.cuda_stream)


@contextmanager
def use_stream(stream: Stream | None) -> Iterator[None]:
    with stream or current_stream():
        yield
