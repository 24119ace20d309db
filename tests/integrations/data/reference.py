import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.relu(x) * x


rows = 4
columns = 24


def get_inputs():
    return [torch.randn(rows, columns)]


def get_init_inputs():
    return []
