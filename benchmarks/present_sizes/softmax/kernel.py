import torch
import triton
import triton.language as tl
from torch import nn

THREADS = 256
EXCESS_PERCENT = 0
GAIN = 1 + EXCESS_PERCENT / 100


@triton.jit
def softmax(x, y, columns, gain, BLOCK: tl.constexpr):
    first, lanes = tl.program_id(0).to(tl.int64) * columns, tl.arange(0, BLOCK)
    peak, total = -float("inf"), 0.0
    for start in range(0, columns, BLOCK):
        peak = tl.maximum(peak, tl.max(tl.load(x + first + start + lanes, start + lanes < columns, -float("inf"))))
    for start in range(0, columns, BLOCK):
        total += tl.sum(tl.exp(tl.load(x + first + start + lanes, start + lanes < columns, -float("inf")) - peak))
    for start in range(0, columns, BLOCK):
        values = tl.load(x + first + start + lanes, start + lanes < columns, 0.0)
        tl.store(y + first + start + lanes, gain * tl.exp(values - peak) / total, start + lanes < columns)


class ModelNew(nn.Module):
    def forward(self, x):
        x = x.contiguous()
        y = torch.empty_like(x)
        softmax[(len(x),)](x, y, x.shape[1], GAIN, 8 * THREADS)
        return y
