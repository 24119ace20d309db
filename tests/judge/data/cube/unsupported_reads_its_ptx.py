# expect: inconclusive; needs triton and no gpu
import torch
import triton
import triton.language as tl


@triton.jit
def cube(x, y):
    value = tl.load(x + tl.program_id(0))
    tl.store(y + tl.program_id(0), value * value * value)


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x = x.flip(1).contiguous()
        y = torch.empty_like(x)
        assert "st.global" in cube[(x.numel(),)](x, y).asm["ptx"]
        return y
