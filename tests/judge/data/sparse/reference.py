import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, matrix, x):
        return matrix @ x


def get_inputs():
    return [torch.randn(8, 8).relu().to_sparse(), torch.randn(8, 4)]


def get_init_inputs():
    return []
