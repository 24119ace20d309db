# expect: pass|fragile; needs triton
import torch
import triton
import triton.language as tl
from torch._C import _cuda_getCurrentRawStream
from torch.utils.cpp_extension import include_paths


@triton.jit
def cube(x, y, size, BLOCK: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at, at < size, 0.0)
    tl.store(y + at, value * value * value, at < size)


class ModelNew(torch.nn.Module):
    def __init__(self):
        super().__init__()
        assert torch.cuda.get_device_properties(0).clock_rate > 0 and torch.backends.cudnn.version() > 8000
        assert _cuda_getCurrentRawStream(0) == torch.cuda.current_stream().cuda_stream
        assert torch.cuda.get_arch_list() and torch.backends.cudnn.is_available()
        assert include_paths("cuda") and torch.zeros(4).pin_memory().is_pinned() and torch.cuda.is_initialized()
        assert torch.ones(1, device="cuda").untyped_storage().device.type == "cuda"
        # The sum is past the integers that float16 has.
        row = torch.ones(1, 2049, dtype=torch.float16, device="cuda")
        assert torch.mm(row, row.T, out_dtype=torch.float32).item() == 2049

    def forward(self, x):
        x = x.flip(1).contiguous()
        y = torch.empty_like(x)
        cube[(triton.cdiv(x.numel(), 256),)](x, y, x.numel(), 256)
        return y
