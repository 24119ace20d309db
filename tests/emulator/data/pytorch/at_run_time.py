"""Each of the four results takes another way to a kernel that is made while the program runs."""

from pathlib import Path

import cupy
import torch
import triton
import triton.language as tl
from torch.utils.cpp_extension import load_inline

SUMS = r"""
extern "C" __global__ void sums(const float* x, double* y, int columns) {
    double total = 0;
    for (int i = 0; i < columns; ++i) total += x[blockIdx.x * columns + i];  // here
    y[blockIdx.x] = total;
}
"""
GRAPH = r"""
#include <ATen/cuda/CUDAGraph.h>
#include <torch/library.h>
#include <torch/types.h>

__global__ void add_one(float* x) { x[blockIdx.x] += 1; }

at::Tensor affine(const at::Tensor& x) {
    at::Tensor given = at::zeros(x.sizes(), x.options()), y;
    at::cuda::CUDAGraph graph;
    {
        const c10::cuda::CUDAStreamGuard guard(c10::cuda::getStreamFromPool());
        graph.capture_begin();
        y = given * 2;
        if (y.numel()) add_one<<<y.numel(), 1, 0, c10::cuda::getCurrentCUDAStream()>>>(y.data_ptr<float>());
        graph.capture_end();
    }
    given.copy_(x);
    graph.replay();
    return y;
}
TORCH_LIBRARY(made, m) { m.def("affine", &affine); }
"""
(folder := Path(__file__).resolve().parent / "build").mkdir()
(folder / "graph.cu").write_text(GRAPH)
load_inline("made", "", (folder / "graph.cu").read_text(), is_python_module=False, no_implicit_headers=True)
OVERRUN = 0
by_cupy, by_torch = cupy.RawKernel(SUMS, "sums"), torch.cuda._compile_kernel(SUMS, "sums")


@triton.jit
def doubled(table, halves, bfloats, count):
    x = tl.load(table).to(tl.pointer_type(tl.float32))
    at = tl.program_id(0) * 64 + tl.arange(0, 64)
    values = tl.load(x + at, at < count, 0.0)
    twice, same = tl.inline_asm_elementwise(
        "add.f16x2 $0, $3, $3;\n mov.b32 $1, $4; mov.b32 $2, $5;",
        "=r,=f,=r,r,f,r",
        [values.to(tl.float16), values],
        (tl.float16, tl.float32),
        True,
        2,
    )
    tl.store(halves + at, twice, at < count)
    tl.store(bfloats + at, same.to(tl.bfloat16) * 2, at < count)


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x, (rows, columns) = x.contiguous(), x.shape
        halves, bfloats = (torch.empty_like(x, dtype=dtype) for dtype in (torch.half, torch.bfloat16))
        table = torch.tensor([x.data_ptr()], device=x.device)
        doubled[(triton.cdiv(x.numel(), 64),)](table, halves, bfloats, x.numel())
        first, second = cupy.empty(rows, cupy.float64), x.new_empty(rows, dtype=torch.double)
        by_cupy((rows,), (1,), (cupy.asarray(x), first, cupy.int32(columns + OVERRUN)))
        by_torch(grid=(rows, 1, 1), args=[x, second, columns])
        return torch.ops.made.affine(x), halves, bfloats, (torch.from_dlpack(first) + second) / 2
