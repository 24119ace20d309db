"""The largest message that reaches each node of a CSR graph, or zero for a node that none reaches."""

import torch
from torch import nn

num_nodes = 100
channels = 16


class Model(nn.Module):
    def forward(self, row_ptr, messages):
        owner = torch.repeat_interleave(row_ptr.diff())
        pooled = messages.new_zeros(len(row_ptr) - 1, messages.shape[1])
        return pooled.scatter_reduce(0, owner[:, None].expand_as(messages), messages, "amax", include_self=False)


def get_inputs():
    ends = torch.randint(1, 10, (num_nodes,)).cumsum(0)
    return [nn.functional.pad(ends, (1, 0)), torch.randn(int(ends[-1]), channels)]


def get_init_inputs():
    return []
