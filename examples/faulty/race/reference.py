"""Scale each row so that its largest magnitude is one."""

import torch
from torch import nn

rows = 32
columns = 1000


class Model(nn.Module):
    def forward(self, x):
        return x / x.abs().amax(dim=1, keepdim=True).clamp(min=1e-6)


def get_inputs():
    return [torch.randn(rows, columns)]


def get_init_inputs():
    return []
