import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("centre", torch.full((3, 1), 0.25))
        self.register_buffer("width", torch.full((3, 1), 0.5))

    def forward(self, x):
        return (x - self.centre) / self.width


def get_inputs():
    return [torch.rand(3, pixels)]


def get_init_inputs():
    return []


pixels = 200
