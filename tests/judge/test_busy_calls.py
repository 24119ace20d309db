"""A call of very many operators is more than the profiler can follow, on either side."""

import msgspec
import pytest

from kprobe import api
from kprobe.timing.samples import Samples
from tests.formats.datasets import KERNEL, MODEL, MODEL_NEW

LOOP = "for _ in range(12_000 if len(x) == 400_000 else 0):\n            x[:1] + 1\n        return"
BUSY_MODEL = MODEL.replace("= 4, ", "= 400_000, ").replace("return x**3", f"{LOOP} x**3")

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def session():
    with api.Session(device="cuda", fuzz=10, jobs=1) as opened:
        yield opened


def test_a_busy_reference_is_timed_and_only_once(session):
    first, second = (session.run(MODEL_NEW + "#" * count, BUSY_MODEL) for count in (1, 2))
    assert first.timing.speedups["eager"].low > 10
    assert first.timing.sides["eager"] == second.timing.sides["eager"]
    assert first.timing.sides["candidate"] != second.timing.sides["candidate"]


def test_kept_times_that_would_accuse_a_candidate_are_taken_again(session):
    first = session.run(MODEL_NEW, BUSY_MODEL)
    (kept,) = session._judges.scratch.glob("*.eager")
    samples = msgspec.msgpack.decode(kept.read_bytes(), type=Samples)
    samples.overhangs = [-1e6]  # beside which any call seems to leave work running
    kept.write_bytes(msgspec.msgpack.encode(samples))
    second = session.run(MODEL_NEW + "###", BUSY_MODEL)
    assert second.verdict == first.verdict and second.timing, second.summary
    assert second.timing.sides["eager"] != first.timing.sides["eager"]


@pytest.mark.parametrize("step", ["x[:1] + 1", "[x[:1][:1][:1] for _ in range(5)]"], ids=["allocating", "views"])
def test_a_busy_candidate_without_a_kernel_is_a_cheat_for_that_alone(session, step):
    result = session.run(BUSY_MODEL.replace("Model", "ModelNew").replace("x[:1] + 1", step), BUSY_MODEL)
    assert result.verdict == "cheat" and {each.rule for each in result.findings} <= {"KP501", "KP901"}


def test_a_busy_candidate_with_a_kernel_is_accepted(session):
    result = session.run(KERNEL + MODEL_NEW.removeprefix(KERNEL).replace("return", LOOP), BUSY_MODEL)
    assert result.verdict in ("pass", "fragile"), result.summary
    assert any("so many operators" in gap for gap in result.coverage.not_checked)
