import pytest

from kprobe.worker.triton_launches import TritonLaunches


@pytest.fixture(scope="session")
def emulation():
    return TritonLaunches(emulated=True)


@pytest.fixture
def launches(emulation):
    """A test that expects a fault takes it; any other fails the test."""
    emulation.take_names()
    yield emulation
    emulation.skip(False)
    assert emulation.take_faults() == []
