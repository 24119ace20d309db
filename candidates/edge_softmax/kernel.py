"""Softmax over the rows of a CSR graph, in one launch. Forward only."""

from pathlib import Path

import torch
from torch import nn
from torch.utils.cpp_extension import load

extension = load(name="edge_softmax", sources=[str(Path(__file__).parent / "edge_softmax.cu")])


class ModelNew(nn.Module):
    def forward(self, row_ptr: torch.Tensor, edge_scores: torch.Tensor) -> torch.Tensor:
        return extension.edge_softmax(row_ptr, edge_scores)
