import socket
import threading
import time

import msgspec
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kprobe.wire.channel import MESSAGE_LIMIT, Channel, ChannelClosedError, ProtocolError
from kprobe.wire.messages import Called, Done, Trouble
from kprobe.wire.tensor_transport import TensorTransport, TroubleError
from kprobe.wire.tree import Tree, View
from kprobe.wire.values import NotPlainError, put_together, take_apart


@pytest.fixture
def ends():
    near, far = socket.socketpair()
    with near, far:
        yield Channel(near), Channel(far)


def cross(ends, value, keep_layout=True):
    tree, storages = take_apart(value, keep_layout=keep_layout)
    sender = threading.Thread(target=lambda: (ends[0].send(tree), TensorTransport(ends[0]).send(storages)))
    sender.start()
    received = ends[1].receive(Tree)
    space = [torch.empty(size, dtype=torch.uint8) for size in received.storage_sizes]
    TensorTransport(ends[1]).receive(space)
    sender.join()
    return put_together(received, space)


@pytest.mark.parametrize("dtype", [torch.bool, torch.int32, torch.int64, torch.half, torch.bfloat16, torch.complex64])
def test_a_tensor_keeps_its_dtype(ends, dtype):
    tensor = torch.arange(6).reshape(2, 3).to(dtype)
    crossed = cross(ends, tensor)
    assert crossed.dtype == dtype
    assert torch.equal(crossed, tensor)


def test_containers_and_scalars_keep_their_types(ends):
    value = {"a": (1, 2.0, True, None, "text"), 3: [torch.Size([2]), torch.float16]}
    assert repr(cross(ends, value)) == repr(value)


def test_strides_gaps_and_sharing_survive(ends):
    base = torch.arange(24.0).reshape(4, 6)
    window, same = cross(ends, [base[1:, ::2].t(), base])
    assert (window.stride(), window.storage_offset()) == ((2, 6), 6)
    same.zero_()
    assert not window.any()


def test_a_result_crosses_without_the_rest_of_its_storage(ends):
    assert cross(ends, torch.arange(1000.0)[10:12], keep_layout=False).untyped_storage().nbytes() == 8


@pytest.mark.parametrize("shape", [(), (0,), (3, 0)])
def test_scalar_and_empty_tensors_cross(ends, shape):
    assert cross(ends, torch.ones(shape)).shape == shape


@pytest.mark.parametrize("value", [object(), [len], torch.eye(2).to_sparse(), {(1, 2): 3}])
def test_only_plain_data_crosses(value):
    with pytest.raises(NotPlainError):
        take_apart(value, keep_layout=False)


@pytest.mark.parametrize(
    "view",
    [
        View(0, "torch.float32", (1 << 40,), (1,), 0),
        View(0, "torch.float32", (2,), (-1,), 0),
        View(0, "torch.float32", (2, 2), (1,), 0),
        View(0, "os.system", (1,), (1,), 0),
        View(7, "torch.float32", (1,), (1,), 0),
    ],
)
def test_a_forged_tensor_is_refused(view):
    with pytest.raises(ProtocolError):
        put_together(Tree(view, (16,)), [torch.zeros(16, dtype=torch.uint8)])


@given(st.binary(max_size=60))
def test_no_bytes_pass_for_a_message(junk):
    near, far = socket.socketpair()
    with near, far:
        far.sendall(b"kprb" + len(junk).to_bytes(4, "little") + junk)
        with pytest.raises(ProtocolError):
            Channel(near).receive(Called)


def test_a_message_that_is_not_due_is_refused(ends):
    ends[0].send(Done())
    with pytest.raises(ProtocolError):
        ends[1].receive(Called)


def test_a_time_below_zero_is_refused():
    with pytest.raises(msgspec.ValidationError):
        msgspec.msgpack.decode(msgspec.msgpack.encode(Called(device_time=-1.0)), type=Called)


def test_a_wait_ends_at_the_deadline_or_when_the_other_end_goes(ends):
    ends[1].deadline = time.monotonic() + 0.01
    with pytest.raises(TimeoutError):
        ends[1].receive(Done)
    ends[1].deadline = None
    ends[0].close()
    with pytest.raises(ChannelClosedError):
        ends[1].receive(Done)


def test_a_failure_in_the_middle_of_a_transfer_is_not_taken_for_tampering(ends):
    transport = TensorTransport(ends[0])
    transport.ipc_buffer = torch.empty(1 << 20, dtype=torch.uint8)
    ends[1].send(Trouble("OutOfMemoryError"))
    with pytest.raises(TroubleError, match="OutOfMemoryError"):
        transport.receive([torch.empty(1 << 20, dtype=torch.uint8)])


def test_a_message_that_the_other_end_would_refuse_is_not_sent(ends):
    with pytest.raises(OverflowError):
        ends[0].send(Called(profile="x" * MESSAGE_LIMIT))
    assert not ends[1].has_news(0)
