import torch

length = 1 << 17


class Model(torch.nn.Module):
    def forward(self, x):
        return x - x.max()


def get_inputs():
    return [torch.randn(length)]


def get_init_inputs():
    return []
