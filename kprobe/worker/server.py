"""A worker's life: confine itself, start its device, then answer one request at a time."""

import ctypes
import faulthandler
import mmap
import os
import socket
import sys
import traceback

from kprobe import sandbox
from kprobe.wire.channel import Channel, ChannelClosedError
from kprobe.wire.messages import Done, Request, Setup, Trouble
from kprobe.wire.scratch import move_into
from kprobe.worker.device import Device
from kprobe.worker.emulated import EmulatedDevice
from kprobe.worker.gpu import GpuDevice
from kprobe.worker.handler import RequestHandler
from kprobe.worker.observers import LaunchObserver

_LINE_BUFFERED = 1


def serve(descriptors: list[int], tool_settings: dict[str, str] | None = None) -> None:
    """`tool_settings` are the variables of a sanitizer that has started this process."""
    connection, output, progress = descriptors
    os.set_inheritable(connection, False)
    channel = Channel(socket.socket(fileno=connection))
    worker = os.getpid()
    try:
        _redirect(output)
        counter = ctypes.c_uint64.from_buffer(mmap.mmap(progress, ctypes.sizeof(ctypes.c_uint64)))
        handler = _start(channel, channel.receive(Setup), ctypes.addressof(counter), tool_settings)
        while os.getpid() == worker:  # a child that the candidate forked must not answer too
            handler.handle(channel.receive(Request))
    except ChannelClosedError:
        pass
    except Exception:
        channel.send(Trouble(traceback.format_exc()))


def _redirect(output: int) -> None:
    """Line buffering keeps the last words before a crash."""
    for descriptor in (1, 2):
        os.dup2(output, descriptor)
    os.close(output)
    sys.stdout, sys.stderr = (
        os.fdopen(each, "w", _LINE_BUFFERED, "utf-8", "replace", closefd=False) for each in (1, 2)
    )
    libc = ctypes.CDLL(None)
    libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None, _LINE_BUFFERED, ctypes.c_size_t(0))
    faulthandler.enable(all_threads=False)


def _start(channel: Channel, setup: Setup, progress: int, tool_settings: dict[str, str] | None) -> RequestHandler:
    is_alone = tool_settings is None
    own_settings = {"CUDA_VISIBLE_DEVICES": setup.gpu or "", "TRITON_CACHE_DIR": setup.triton_cache}
    move_into(setup.scratch, (tool_settings or {}) | own_settings)
    sys.argv = ["kprobe"]
    missing = sandbox.confine(setup.policy, own_group=is_alone)
    observer = LaunchObserver(emulated=setup.device == "cpu", progress=progress)
    device: Device
    if setup.device == "cpu":
        device = emulated = EmulatedDevice(setup.runtime_library, setup.emulated_arch, progress)
        observer.emulated_gpu, observer.allocation_at = emulated.model, emulated.allocation_at
    else:
        device = GpuDevice(setup.runtime_library, guard_bands=is_alone)
    handler = RequestHandler(channel, device, observer)
    channel.send(Done(tuple(missing)))
    return handler
