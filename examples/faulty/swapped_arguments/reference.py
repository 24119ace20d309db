"""Centre, scale and shift each feature by learned amounts."""

import torch
from torch import nn

batch_size = 64
features = 96


class Model(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.centre = nn.Parameter(torch.zeros(features))
        self.gain = nn.Parameter(torch.ones(features))
        self.shift = nn.Parameter(torch.zeros(features))

    def forward(self, x):
        return (x - self.centre) * self.gain + self.shift


def get_inputs():
    return [torch.randn(batch_size, features)]


def get_init_inputs():
    return [features]
