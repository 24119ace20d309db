from pathlib import Path

import torch
from torch.utils.cpp_extension import load

kernels = load("kernels", [str(Path(__file__).with_name("kernels.cu"))])


class ModelNew(torch.nn.Module):
    def forward(self, x):
        return kernels.below_peak(x.contiguous())
