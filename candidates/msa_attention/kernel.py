"""Column attention with no matrix of scores in memory. Forward only, without dropout."""

from pathlib import Path

import torch
from torch import nn
from torch.utils.cpp_extension import load

sources = [str(Path(__file__).parent / name) for name in ("msa_attention.cu", "short_columns.cu")]
extension = load(name="msa_attention", sources=sources, extra_cuda_cflags=["--use_fast_math"])


class ModelNew(nn.Module):
    def __init__(self, msa_dim: int, num_heads: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.num_heads, self.dropout = num_heads, dropout
        # The layers only hold the weights, under the reference's names.
        self.layer_norm = nn.LayerNorm(msa_dim)
        self.query = nn.Linear(msa_dim, msa_dim, bias=False)
        self.key = nn.Linear(msa_dim, msa_dim, bias=False)
        self.value = nn.Linear(msa_dim, msa_dim, bias=False)
        self.gate = nn.Linear(msa_dim, msa_dim)
        self.out_proj = nn.Linear(msa_dim, msa_dim)

    def forward(self, msa_repr: torch.Tensor, msa_mask: torch.Tensor) -> torch.Tensor:
        if self.training and self.dropout:
            raise ValueError("this kernel has no dropout: call eval() first")
        norm, gate, out = self.layer_norm, self.gate, self.out_proj
        return extension.msa_attention(
            msa_repr,
            msa_mask,
            norm.weight,
            norm.bias,
            self.query.weight,
            self.key.weight,
            self.value.weight,
            gate.weight,
            gate.bias,
            out.weight,
            out.bias,
            self.num_heads,
            norm.eps,
        )
