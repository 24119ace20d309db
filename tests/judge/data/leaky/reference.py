import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.leaky_relu(x.neg(), 0.5)


rows = 16
cols = 50


def get_inputs():
    return [torch.rand(rows, cols) + 1]


def get_init_inputs():
    return []
