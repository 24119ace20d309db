import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x, keep, bins):
        totals = x.new_zeros(num_bins).index_add_(0, bins, x * keep)
        return {"totals": totals, "kept": (keep.sum(), len(x))}


size = 3000
num_bins = 7


def get_inputs():
    return [torch.randn(size), torch.rand(size) > 0.3, torch.randint(0, num_bins, (size,))]


def get_init_inputs():
    return []
