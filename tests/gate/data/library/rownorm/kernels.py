import torch
import triton
import triton.language as tl


@triton.jit
def centre_rows(source, target, n_cols, BLOCK_SIZE: tl.constexpr):
    columns = tl.arange(0, BLOCK_SIZE)
    places = tl.program_id(0) * n_cols + columns
    row = tl.load(source + places, mask=columns < n_cols, other=0.0)
    tl.store(target + places, row - tl.sum(row) / n_cols, mask=columns < n_cols)


def centre(x):
    x = x.contiguous()
    out = torch.empty_like(x)
    centre_rows[(x.shape[0],)](x, out, x.shape[1], triton.next_power_of_2(x.shape[1]))
    return out
