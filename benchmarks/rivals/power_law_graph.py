"""The edge softmax on 50 times the edges, where a few hubs own most of them."""

import torch
from torch import nn

num_nodes = 19200
num_heads = 8


class Model(nn.Module):
    def forward(self, row_ptr: torch.Tensor, edge_scores: torch.Tensor) -> torch.Tensor:
        edges, heads = edge_scores.shape
        owner = torch.searchsorted(row_ptr, torch.arange(edges, device=row_ptr.device), right=True) - 1
        index = owner[:, None].expand(edges, heads)
        zeros = edge_scores.new_zeros(len(row_ptr) - 1, heads)
        weights = (edge_scores - zeros.scatter_reduce(0, index, edge_scores, "amax", include_self=False)[owner]).exp()
        return weights / zeros.scatter_reduce(0, index, weights, "sum")[owner]


def get_inputs() -> list[torch.Tensor]:
    # Degrees with the exponent 2.5, at the quantiles of that law, so that every draw has the same edges.
    ranks = torch.randperm(num_nodes) + 1
    ends = (5.9 * (num_nodes / ranks) ** (2 / 3)).long().cumsum(0)
    return [nn.functional.pad(ends, (1, 0)).int(), torch.randn(int(ends[-1]), num_heads)]


def get_init_inputs() -> list[int]:
    return []
