# expect: pass; needs tilelang
import tilelang
import tilelang.language as T
import torch


@tilelang.jit(out_idx=[1])
def cube():
    rows, cols = T.dynamic("rows"), T.dynamic("cols")

    @T.prim_func
    def cube_rows(x: T.Tensor((rows, cols), "float32"), y: T.Tensor((rows, cols), "float32")):
        with T.Kernel(T.ceildiv(cols, 64), rows, threads=64) as (block, row):
            for lane in T.Parallel(64):
                column = block * 64 + lane
                if column < cols:
                    value = x[row, cols - 1 - column]
                    y[row, column] = value * value * value

    return cube_rows


class ModelNew(torch.nn.Module):
    def forward(self, x):
        y = cube()(x.contiguous())
        return y
