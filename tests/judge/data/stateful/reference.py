import torch
import torch.nn as nn


class Clock:
    def __init__(self):
        self.steps = 0


class Model(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.register_buffer("total", torch.ones(size))
        self.clock = Clock()

    def forward(self, x):
        self.clock.steps += 1
        self.total += x
        return self.total * self.total / self.clock.steps


def get_inputs():
    return [torch.randn(size)]


def get_init_inputs():
    return [size]


size = 300
