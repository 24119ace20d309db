"""An error that a GPU would not have given is not the candidate's."""

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from kprobe.judge.evidence import from_raised
from kprobe.model import runtime_rules as rules
from kprobe.worker.emulated.streams import Event
from kprobe.worker.raised import describe_error

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")


class PassingOn(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))


@torch.library.custom_op("without_gpu::picky", mutates_args=())
def picky(x: torch.Tensor) -> torch.Tensor:
    raise RuntimeError("\"picky\" not implemented for 'Half'")


def handled():
    try:
        torch.cuda.get_rng_state()
    except Exception:
        raise ValueError("no state") from None


def rule_for(call, device="cpu"):
    with pytest.raises(Exception) as caught, PassingOn():
        call(torch.ones(1, 1, 4, 4))
    return from_raised(describe_error(caught.value, __file__), rules.RAISED, "the call", device).rule


NEED_A_GPU = {
    "its random state": lambda x: torch.cuda.get_rng_state(),
    "its statistics": lambda x: torch.cuda.memory_summary(),
    "an operator": lambda x: torch.cudnn_convolution(x, x, (0, 0), (1, 1), (1, 1), 1, False, False, False),
    "a type": lambda x: torch.fft.rfft(x.half()),
    "a type behind a Python function": lambda x: torch.cdist(x.half(), x.half()),
    "integers": lambda x: torch.histc(x.int(), 4, 0, 4),
    "attention": lambda x: sdpa_kernel(SDPBackend.CUDNN_ATTENTION)(F.scaled_dot_product_attention)(x, x, x),
    "a stand-in's attribute": lambda x: Event.__new__(Event).ipc_handle(),
    "an error that the candidate words anew": lambda x: handled(),
}
MISTAKES = {
    "a name that is made up": lambda x: torch.cuda.launch_everything(),
    "an argument too many": lambda x: torch.cuda.get_rng_state(1, 2),
    "shapes that do not fit": lambda x: x @ torch.ones(3),
    "a type that its own operator refuses": lambda x: torch.ops.without_gpu.picky(x.half()),
}


@pytest.mark.parametrize("name", NEED_A_GPU)
def test_what_needs_a_gpu_is_beyond_the_emulator(name):
    assert rule_for(NEED_A_GPU[name]) is rules.UNSUPPORTED
    assert rule_for(NEED_A_GPU[name], "cuda") is rules.RAISED


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_stays_one(name):
    assert rule_for(MISTAKES[name]) is rules.RAISED
