import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x, residual):
        residual.add_(x)


def get_inputs():
    return [torch.randn(size), torch.randn(size)]


def get_init_inputs():
    return []


size = 300
