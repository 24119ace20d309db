import torch
from torch import nn

batch_size = 128
height = 4096
width = 4095


class Model(nn.Module):
    def forward(self, x):
        return x.sum(1, keepdim=True)


def get_inputs():
    return [torch.rand(batch_size, height, width)]


def get_init_inputs():
    return []
