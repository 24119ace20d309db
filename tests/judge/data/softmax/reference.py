import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, cols):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(cols))
        self.shift = nn.Parameter(torch.zeros(cols))

    def forward(self, x):
        return torch.softmax(x * self.gain + self.shift, dim=1)


rows = 24
cols = 200


def get_inputs():
    return [torch.rand(rows, cols)]


def get_init_inputs():
    return [cols]
