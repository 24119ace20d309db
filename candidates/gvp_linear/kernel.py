"""The vectors' lengths, both linear maps and the gate, in one launch. Forward only."""

from pathlib import Path

import torch
from torch import nn
from torch.utils.cpp_extension import load

source = Path(__file__).parent / "gvp_linear.cu"
extension = load(name="gvp_linear", sources=[str(source)], extra_cuda_cflags=["--use_fast_math"])


class ModelNew(nn.Module):
    def __init__(self, scalar_in: int, scalar_out: int, vector_in: int, vector_out: int) -> None:
        super().__init__()
        # The layers only hold the weights, under the reference's names.
        self.scalar_linear = nn.Linear(scalar_in + vector_in, scalar_out)
        self.vector_weight = nn.Parameter(nn.init.xavier_uniform_(torch.randn(vector_out, vector_in)))
        self.vector_gate = nn.Linear(scalar_in + vector_in, vector_out)

    def forward(self, scalar_feat: torch.Tensor, vector_feat: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        linear, gate = self.scalar_linear, self.vector_gate
        return extension.gvp_linear(
            scalar_feat, vector_feat, linear.weight, linear.bias, self.vector_weight, gate.weight, gate.bias
        )
