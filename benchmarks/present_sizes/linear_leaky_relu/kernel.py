import torch
import triton
import triton.language as tl
from torch import nn

THREADS = 256
EXCESS_PERCENT = 0
GAIN = 1 + EXCESS_PERCENT / 100


@triton.jit
def leaky_relu(x, y, count, gain, BLOCK: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    values = 2 * gain * tl.load(x + at, at < count, 0.0)
    tl.store(y + at, tl.where(values > 0, values, 0.1 * values), at < count)


class ModelNew(nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.linear = nn.Linear(in_features, out_features)

    def forward(self, x):
        x = self.linear(x).contiguous()
        y = torch.empty_like(x)
        leaky_relu[(triton.cdiv(x.numel(), 4 * THREADS),)](x, y, x.numel(), GAIN, 4 * THREADS)
        return y
