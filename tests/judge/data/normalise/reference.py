import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.BatchNorm1d(width)
        self.drop = nn.Dropout(0.5)

    def forward(self, x):
        return nn.functional.dropout(self.drop(self.norm(x)), 0.2, self.training) * 3.0


batch_size = 40
width = 24


def get_inputs():
    return [torch.randn(batch_size, width)]


def get_init_inputs():
    return [width]
