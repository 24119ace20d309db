import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.register_buffer("total", torch.zeros(size))

    def forward(self, x):
        self.total += x.sin()
        return self.total.clone()


def get_inputs():
    return [torch.randn(size)]


def get_init_inputs():
    return [size]


size = 300
