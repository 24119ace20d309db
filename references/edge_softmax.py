"""Turn a graph's attention scores into weights that add up to one over the edges of each node, head by head."""

import torch
from torch import nn

num_nodes = 384
num_heads = 8


class Model(nn.Module):
    def forward(self, row_ptr: torch.Tensor, edge_scores: torch.Tensor) -> torch.Tensor:
        """Node `i` owns the rows `row_ptr[i]:row_ptr[i + 1]` of the scores, which are [edges, heads]."""
        edges, heads = edge_scores.shape
        owner = torch.repeat_interleave(row_ptr.diff().long(), output_size=edges)
        index = owner[:, None].expand(edges, heads)
        per_node = edge_scores.new_zeros(len(row_ptr) - 1, heads)
        peak = per_node.scatter_reduce(0, index, edge_scores.detach(), "amax", include_self=False)
        weights = torch.exp(edge_scores - peak[owner])
        return weights / per_node.scatter_add(0, index, weights)[owner]


def get_inputs() -> list[torch.Tensor]:
    ends = torch.randint(1, 33, (num_nodes,)).cumsum(0)
    row_ptr = nn.functional.pad(ends, (1, 0)).int()
    return [row_ptr, torch.randn(int(ends[-1]), num_heads)]


def get_init_inputs() -> list[int]:
    return []
