"""Finding GPUs, on stand-ins for NVML and for CUDA's driver."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from uuid import UUID

import pynvml
import pytest

from kprobe.batch import devices
from kprobe.model.options import Options
from kprobe.timing import cuda_order, nvml


@dataclass
class Card:
    letter: str
    name: str = "A100"
    memory: int = 40
    slices: tuple["Card | None", ...] | None = None
    is_slice: bool = False
    error: int = 0

    @property
    def uuid(self):
        return f"{'MIG' if self.is_slice else 'GPU'}-{UUID(bytes=self.letter.encode() * 16)}"


def fail(code):
    raise pynvml.NVMLError(code)


def of_a_card(value):
    return lambda device, *_: fail(pynvml.NVML_ERROR_INVALID_ARGUMENT) if device.is_slice else value


SLOW, FAST = Card("a", "T4"), Card("b", "H100")
DENIED, LOST = Card("x", error=pynvml.NVML_ERROR_NO_PERMISSION), Card("y", error=pynvml.NVML_ERROR_GPU_IS_LOST)
NAMED, UNNAMED = Card("m", "A100 MIG 3g.20gb", 20, is_slice=True), Card("n", "A100", 5, is_slice=True)
SLICED = Card("c", slices=(None, NAMED, None, UNNAMED))


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    source = Path(__file__).with_name("fake_cuda.c")
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", folder / "libcuda.so.1"], check=True)
    return folder


@pytest.fixture
def machine(monkeypatch, driver):
    def build(cards, cuda=None, visible=None):
        """`cards` are in NVML's order. `cuda` has the letters of those that CUDA lists; with None it fails."""
        calls = {
            "Init": lambda: None,
            "Shutdown": lambda: None,
            "SystemGetDriverVersion": lambda: "580.1",
            "DeviceGetCount": lambda: len(cards),
            "DeviceGetHandleByIndex": lambda index: fail(cards[index].error) if cards[index].error else cards[index],
            "DeviceGetUUID": lambda device: device.uuid,
            "DeviceGetName": lambda device: device.name,
            "DeviceGetMigMode": lambda card: fail(pynvml.NVML_ERROR_NOT_SUPPORTED) if card.slices is None else [1, 1],
            "DeviceGetMaxMigDeviceCount": lambda card: len(card.slices),
            "DeviceGetMigDeviceHandleByIndex": lambda card, at: card.slices[at] or fail(pynvml.NVML_ERROR_NOT_FOUND),
            "DeviceGetAttributes": lambda _: SimpleNamespace(gpuInstanceSliceCount=1, memorySizeMB=4864),
            "DeviceGetMemoryInfo": lambda device: SimpleNamespace(free=device.memory),
            "DeviceGetComputeRunningProcesses": lambda _: [],
            "DeviceGetCudaComputeCapability": of_a_card((8, 0)),
            "DeviceGetClockInfo": of_a_card(1410),
            "DeviceGetCurrentClocksEventReasons": of_a_card(0x04),
            "DeviceGetCurrentClocksThrottleReasons": lambda _: pytest.fail("deprecated"),
        }
        for name, call in calls.items():
            monkeypatch.setattr(pynvml, f"nvml{name}", call)
        for name, value in {"FAKE_CUDA": cuda, "CUDA_VISIBLE_DEVICES": visible, "LD_LIBRARY_PATH": driver}.items():
            monkeypatch.delenv(name, raising=False) if value is None else monkeypatch.setenv(name, str(value))
        cuda_order._asked.cache_clear()
        return nvml.visible_gpus()

    yield build
    cuda_order._asked.cache_clear()


@pytest.mark.parametrize(
    ("cards", "cuda", "visible", "expected"),
    [
        ([DENIED, SLOW, LOST, FAST], "ba", None, [FAST, SLOW]),
        ([SLOW, FAST], "b", "0", [FAST]),
        ([SLOW, FAST], "", "7", []),
        ([SLOW, FAST], "ba", "", []),
        ([SLICED], "m", None, [NAMED]),
        ([SLICED], "n", f"MIG-{SLICED.uuid}/9/0", [UNNAMED]),
        ([Card("e", slices=(None,))], "", None, []),
        # CUDA is not asked where there is no doubt.
        ([DENIED, SLOW], "", "0", [SLOW]),
        ([SLOW, FAST], "", f"{FAST.uuid},{SLOW.uuid}", [FAST, SLOW]),
        ([SLICED], "", f"{UNNAMED.uuid},{NAMED.uuid}", [UNNAMED, NAMED]),
        # CUDA does not start, and `doctor` should still name the cards.
        ([DENIED, SLOW, FAST], None, None, [SLOW, FAST]),
        ([DENIED, SLOW, FAST], None, "1,-1,0", [FAST]),
        ([SLOW, SLICED], None, SLICED.uuid[:9], [NAMED]),
    ],
)
def test_the_gpus_are_those_of_cuda_in_its_order(machine, cards, cuda, visible, expected):
    found = machine(cards, cuda, visible)
    assert [(gpu.uuid, gpu.memory) for gpu in found] == [(card.uuid, card.memory) for card in expected]


def test_a_slice_has_its_own_name_and_its_card_s_clocks(machine):
    named, unnamed = machine([SLICED], visible=f"{NAMED.uuid},{UNNAMED.uuid}")
    assert (named.name, unnamed.name, named.arch) == ("A100 MIG 3g.20gb", "A100 MIG 1g.5gb", "8.0")
    conditions = nvml.read_conditions(named, cold_cache=True, tf32=False)
    assert (conditions.sm_clock_mhz, conditions.spoilers) == (1410, ("The GPU was held back by its power limit.",))


def test_an_old_driver_still_tells_of_throttling(machine, monkeypatch):
    (gpu,) = machine([SLOW])
    missing = pynvml.NVML_ERROR_FUNCTION_NOT_FOUND
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCurrentClocksEventReasons", lambda _: fail(missing))
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCurrentClocksThrottleReasons", lambda _: 0x20)
    assert "temperature" in nvml.read_conditions(gpu, cold_cache=True, tf32=False).spoilers[0]


def test_a_machine_with_different_cards_names_them_all(machine, monkeypatch):
    machine([SLOW, FAST, Card("d", "T4")], "bad")
    versions = dict.fromkeys(("torch_version", "compiler_version", "nvcc_version"), "1")
    monkeypatch.setattr(devices.Toolchain, "find", lambda: SimpleNamespace(torch_has_cuda=True, **versions))
    assert devices.survey_machine(Options())[0].gpu == "H100 and T4"


@pytest.mark.gpu
def test_real_gpus_are_those_of_torch():
    script = "import torch; [print(torch.cuda.get_device_properties(i).uuid) for i in range(torch.cuda.device_count())]"
    expected = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [gpu.uuid[4:] for gpu in nvml.visible_gpus()] == list(cuda_order.cuda_uuids()) == expected
