import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.register_buffer("total", torch.ones(size))
        self.steps = 0

    def forward(self, x):
        self.steps += 1
        self.total += x
        return self.total * self.total / self.steps


def get_inputs():
    return [torch.randn(size)]


def get_init_inputs():
    return [size]


size = 300
