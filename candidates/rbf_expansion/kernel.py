"""The Gaussians and their cutoff in one pass over the output. Forward only."""

from pathlib import Path

import torch
from torch import nn
from torch.utils.cpp_extension import load

source = Path(__file__).parent / "rbf_expansion.cu"
extension = load(name="rbf_expansion", sources=[str(source)], extra_cuda_cflags=["--use_fast_math"])


class ModelNew(nn.Module):
    def __init__(self, num_rbf: int = 64, cutoff: float = 5.0) -> None:
        super().__init__()
        self.cutoff = cutoff
        self.register_buffer("offsets", torch.linspace(0.0, cutoff, num_rbf))
        width = float(self.offsets[1] - self.offsets[0])
        self.coeff = -1 / (2 * width**2)

    def forward(self, distances: torch.Tensor) -> torch.Tensor:
        return extension.rbf_expansion(distances, self.offsets, self.coeff, self.cutoff)
