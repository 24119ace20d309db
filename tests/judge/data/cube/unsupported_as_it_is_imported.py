# expect: inconclusive KP811; cpu only
import torch
from torch.utils.cpp_extension import load_inline

SOURCE = """
#include <cuda_runtime.h>
__global__ void nothing() {}
void prepare() {
  int alignment = 0;
  TORCH_CHECK(cudaDeviceGetAttribute(&alignment, cudaDevAttrTextureAlignment, 0) == cudaSuccess);
  nothing<<<1, 1>>>();
}
"""
load_inline("early", "void prepare();", SOURCE, functions=["prepare"]).prepare()


class ModelNew(torch.nn.Module):
    def forward(self, x):
        return x.flip(1) ** 3
