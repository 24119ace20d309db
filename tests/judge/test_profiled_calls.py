"""A side without a profile gets no head start, and its device time then holds all of the host's work."""

from types import SimpleNamespace

import pytest

from kprobe.judge.remote_model import RemoteModel
from kprobe.model.options import Options
from kprobe.wire.messages import Called, CallRequest


def profiled_calls(side, microseconds):
    """Which calls were made under the profiler, of a worker whose calls take these times."""
    asked, times = [], iter(microseconds)

    def ask(request, *_, **__):
        asked.append(request.profile)
        return Called(wall_time=next(times))

    resources = SimpleNamespace(options=Options(), services=SimpleNamespace(new_folder=str))
    model = RemoteModel(resources, None, None, "cuda", side)
    model.start, model.start_profiler = lambda: SimpleNamespace(ask=ask), lambda: None
    model.call(CallRequest())
    model.profile(side, CallRequest())
    return asked


@pytest.mark.parametrize("side", ["eager", "compiled"])
@pytest.mark.parametrize(
    ("microseconds", "expected"),
    [([80, 80], [False, True]), ([9e5, 80, 80], [False, False, True]), ([9e5, 9e5], [False, False])],
    ids=["quick", "slow at first", "slow"],
)
def test_only_a_reference_that_stays_slow_goes_without_a_profile(side, microseconds, expected):
    assert profiled_calls(side, microseconds) == expected
