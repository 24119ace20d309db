import itertools
import json

import pytest

from kprobe.model.timing import Activity, Estimate, Roofline, Side
from kprobe.timing.limits import custom_share, explain_limit
from kprobe.timing.trace import read_trace

MAIN, SIDE = 7, 13
numbers = itertools.count(1)


def span(category, name, start, end, **details):
    return {"cat": category, "name": name, "ts": start, "dur": end - start, "args": details}


def launch(name, queued, start, end, stream=MAIN, **details):
    number = next(numbers)
    return [
        span("cuda_runtime", "cudaLaunchKernel", queued, queued + 1, correlation=number),
        span("kernel", name, start, end, correlation=number, stream=stream, **details),
    ]


def trace(*events, closing=1100, **document):
    """The host queues the call from 20 to 80, while the device is held up until 1000."""
    frame = [
        span("user_annotation", "kprobe:(probe)", 0, 10),
        *launch("hold", 1, 5, 1000),
        *launch("mark", 5, 1000, 1001),
        span("user_annotation", "kprobe:forward", 20, 80),
        span("user_annotation", "kprobe:(probe)", 90, 99),
        *launch("mark", 91, closing, closing + 1),
    ]
    return read_trace(json.dumps({"traceEvents": frame + list(events), **document}), "candidate")


def test_each_kernel_goes_under_its_innermost_range_and_to_its_owner():
    read = trace(
        span("user_annotation", "kprobe:linear", 22, 40),
        span("cpu_op", "aten::addmm", 23, 39),
        *launch("some_product", 25, 1002, 1040),
        *launch("mine(float*)", 50, 1041, 1051, grid=[4, 1, 1], **{"registers per thread": 32}),
        *launch("triton_poi_fused_add_0", 60, 1052, 1060),
        *launch("sm90_xmma_gemm_f32", 70, 1061, 1070),
    )
    assert [(each.name, len(each.activities)) for each in read.ranges] == [("linear", 1), ("forward", 3)]
    assert read.ranges[1].activities[0] == Activity("kernel", "mine(float*)", 39, 10, True, MAIN, (4, 1, 1), None, 32)
    assert read.own_kernels == ("mine(float*)",)
    assert read.library_kernels == ("sm90_xmma_gemm_f32",)
    assert not read.unjoined


@pytest.mark.parametrize("text", ["", "{}", '{"traceEvents": []}'])
def test_a_trace_without_the_marks_proves_nothing(text):
    assert read_trace(text, "candidate") is None


@pytest.mark.parametrize(
    ("events", "closing", "unjoined", "starts_early"),
    [
        (launch("k", 30, 1002, 1050, SIDE), 1051, False, False),
        (launch("k", 30, 1002, 1050, SIDE), 1002, True, False),
        (launch("k", 30, 32, 40, SIDE), 1002, True, True),
        ([*launch("k", 30, 32, 40, SIDE), span("cuda_runtime", "cudaStreamWaitEvent", 35, 36)], 1002, False, True),
    ],
    ids=["waits and is waited for", "waits only", "neither", "is waited for only"],
)
def test_side_streams(events, closing, unjoined, starts_early):
    read = trace(*events, closing=closing)
    assert (read.unjoined, read.starts_early) == (unjoined, starts_early)


def test_a_launch_that_comes_after_the_hold_asks_for_a_longer_one():
    assert not trace(*launch("k", 30, 1002, 1050, SIDE)).hold_was_short
    late = [
        span("user_annotation", "kprobe:(probe)", 0, 10),
        *launch("mark", 5, 12, 13),
        *launch("k", 30, 32, 40, SIDE),
        span("user_annotation", "kprobe:(probe)", 90, 99),
        *launch("mark", 91, 95, 96),
    ]
    read = read_trace(json.dumps({"traceEvents": late}), "candidate")
    assert read.hold_was_short and not read.unjoined


def test_a_kernel_that_starts_early_is_counted_from_the_end_of_the_last():
    read = trace(*launch("a", 30, 1010, 1020), *launch("b", 40, 1012, 1023), *launch("c", 50, 1012, 1023, SIDE))
    assert [(each.start, each.duration) for each in read.ranges[0].activities] == [(0, 10), (10, 3), (2, 11)]


@pytest.mark.parametrize(("blocks", "expected"), [(128, 0.121), (6400, 0.25)])
def test_occupancy_is_worked_out_where_torch_gives_up_on_large_shared_memory(blocks, expected):
    details = {"registers per thread": 64, "shared memory": 81408, "est. achieved occupancy %": 0}
    kernel = launch("k", 30, 1010, 1020, grid=[blocks, 1, 1], block=[256, 1, 1], **details)
    gpu = {"numSms": 132, "maxThreadsPerMultiprocessor": 2048}
    gpu |= {"regsPerMultiprocessor": 65536, "sharedMemPerMultiprocessor": 233472}
    assert trace(*kernel, deviceProperties=[gpu]).ranges[0].activities[0].occupancy == pytest.approx(expected)
    assert trace(*kernel).ranges[0].activities[0].occupancy is None


def limit(time, activities, size=300_000_000):
    side = Side((time,), Estimate(time, time, time), Estimate(time, time, time))
    return explain_limit(side, activities, Roofline(size, 1000, 3e12, 5e13))


def test_the_sentence_follows_the_figures():
    idle = Activity("kernel", "void slow<float>(float*)", 0, 990, custom=True, occupancy=0.01)
    assert limit(110, []).startswith("Limited by memory bandwidth: it takes 1.10 times")
    assert "10.0 times" in limit(1000, [idle])
    assert "`slow` takes 100% of its device time: its launch can fill only 1%" in limit(1000, [idle])
    assert "waits for the host" in limit(5000, [idle])
    assert limit(10, [idle]) is None
    assert custom_share([idle, Activity("copy", "copy", 990, 10)]) == 0.99


def test_the_launch_is_the_limit_only_where_it_takes_most_of_the_time():
    def sentence(time, size):
        return limit(time, [Activity("kernel", "k", 0, time - 4, custom=True)], size)

    assert sentence(5, 3000).startswith("Limited by the cost of launching")
    assert sentence(7, 3000).startswith("It takes 7.0 µs, where a launch alone takes about 3, and `k`")
    assert sentence(12, 12_000_000).startswith("It takes 3.0 times as long as memory bandwidth allows, and `k`")
