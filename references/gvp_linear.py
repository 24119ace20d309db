"""The linear layer of a geometric vector perceptron. Rotating the input vectors rotates the output vectors alike."""

import torch
from torch import nn

batch_size = 8
num_nodes = 512
scalar_in = 128
scalar_out = 128
vector_in = 16
vector_out = 16


class Model(nn.Module):
    def __init__(self, scalar_in: int, scalar_out: int, vector_in: int, vector_out: int) -> None:
        super().__init__()
        invariants = scalar_in + vector_in
        self.scalar_linear = nn.Linear(invariants, scalar_out)
        self.vector_weight = nn.Parameter(nn.init.xavier_uniform_(torch.randn(vector_out, vector_in)))
        self.vector_gate = nn.Linear(invariants, vector_out)

    def forward(self, scalar_feat: torch.Tensor, vector_feat: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """[batch, nodes, scalar_in] and [batch, nodes, vector_in, 3] to the same with `_out`."""
        lengths = torch.linalg.vector_norm(vector_feat, dim=-1)
        invariants = torch.cat((scalar_feat, lengths), -1)
        mixed = torch.einsum("...ix,oi->...ox", vector_feat, self.vector_weight)
        return self.scalar_linear(invariants), mixed * self.vector_gate(invariants).sigmoid()[..., None]


def get_inputs() -> list[torch.Tensor]:
    nodes = (batch_size, num_nodes)
    return [torch.randn(*nodes, scalar_in), torch.randn(*nodes, vector_in, 3)]


def get_init_inputs() -> list[int]:
    return [scalar_in, scalar_out, vector_in, vector_out]
