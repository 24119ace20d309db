import rownorm
import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x - x.mean(dim=1, keepdim=True)


def get_inputs():
    return [torch.randn(2, rownorm.COLUMNS)]


def get_init_inputs():
    return []
