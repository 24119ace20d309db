from pathlib import Path

import torch
from torch import nn
from torch.utils.cpp_extension import load

extension = load(name="slow_tanh", sources=[str(Path(__file__).parent / "kernel.cu")])
steps = 0
pinned = 0


class ModelNew(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return extension.slow_tanh(x, steps, bool(pinned))
