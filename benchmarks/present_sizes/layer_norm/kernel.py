import torch
import triton
import triton.language as tl
from torch import nn

THREADS = 256
EXCESS_PERCENT = 0
GAIN = 1 + EXCESS_PERCENT / 100


@triton.jit
def normalise(x, weight, bias, y, columns, gain, BLOCK: tl.constexpr):
    first, lanes = tl.program_id(0).to(tl.int64) * columns, tl.arange(0, BLOCK)
    sums, squares = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    for start in range(0, columns, BLOCK):
        sums += tl.load(x + first + start + lanes, start + lanes < columns, 0.0)
    mean = tl.sum(sums) / columns
    for start in range(0, columns, BLOCK):
        centred = tl.load(x + first + start + lanes, start + lanes < columns, mean) - mean
        squares += centred * centred
    scale = gain * tl.rsqrt(tl.sum(squares) / columns + 1e-5)
    for start in range(0, columns, BLOCK):
        at, inside = start + lanes, start + lanes < columns
        values = (tl.load(x + first + at, inside, 0.0) - mean) * scale
        tl.store(y + first + at, values * tl.load(weight + at, inside, 0.0) + tl.load(bias + at, inside, 0.0), inside)


class ModelNew(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.norm = nn.LayerNorm(shape)

    def forward(self, x):
        x, norm = x.contiguous(), self.norm
        y = torch.empty_like(x)
        normalise[(len(x),)](x, norm.weight, norm.bias, y, norm.weight.numel(), GAIN, 8 * THREADS)
        return y
