"""The Mish activation."""

import torch
from torch import nn

batch_size = 16
features = 2048


class Model(nn.Module):
    def forward(self, x):
        return nn.functional.mish(x)


def get_inputs():
    return [torch.randn(batch_size, features)]


def get_init_inputs():
    return []
