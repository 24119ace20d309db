# expect: pass; needs cupy
import cupy
import torch

kernel = cupy.RawKernel(
    """extern "C" __global__ void cube(const float* x, float* y, int cols) {
        for (int i = threadIdx.x; i < cols; i += blockDim.x) {
            float value = x[blockIdx.x * cols + cols - 1 - i];
            y[blockIdx.x * cols + i] = value * value * value;
        }
    }""",
    "cube",
)


class ModelNew(torch.nn.Module):
    def forward(self, x):
        given = cupy.from_dlpack(x.contiguous())
        y = cupy.empty_like(given)
        if len(x):  # CuPy makes one block of an empty grid
            kernel((len(x),), (64,), (given, y, cupy.int32(x.shape[1])))
        return torch.from_dlpack(y)
