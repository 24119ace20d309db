# expect: pass; needs cutlass
import cutlass.cute as cute
import torch
from cutlass.cute.runtime import from_dlpack


@cute.kernel
def cube_rows(x: cute.Tensor, y: cute.Tensor):
    lane, _, _ = cute.arch.thread_idx()
    row, _, _ = cute.arch.block_idx()
    cols = x.shape[1]
    for column in range(lane, cols, 64):
        value = x[row, cols - 1 - column]
        y[row, column] = value * value * value


@cute.jit
def cube(x: cute.Tensor, y: cute.Tensor):
    cube_rows(x, y).launch(grid=(x.shape[0], 1, 1), block=(64, 1, 1))


def described(tensor):
    return from_dlpack(tensor).mark_layout_dynamic(leading_dim=1)


class ModelNew(torch.nn.Module):
    compiled = None

    def forward(self, x):
        x = x.clone(memory_format=torch.contiguous_format)
        y = torch.empty_like(x)
        if ModelNew.compiled is None:
            ModelNew.compiled = cute.compile(cube, described(x), described(y))
        if x.numel():
            ModelNew.compiled(described(x), described(y))
        return y
