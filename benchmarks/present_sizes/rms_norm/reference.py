import torch
from torch import nn

batch_size = 112
features = 64
height = 512
width = 512


class Model(nn.Module):
    def forward(self, x):
        return x / torch.sqrt(torch.mean(x**2, dim=1, keepdim=True) + 1e-5)


def get_inputs():
    return [torch.rand(batch_size, features, height, width)]


def get_init_inputs():
    return []
