import torch

rows, columns = 6, 40


class Model(torch.nn.Module):
    def forward(self, x):
        return x * 2 + 1, x.half() * 2, x.bfloat16() * 2, x.double().sum(1)


def get_inputs():
    return [torch.randn(rows, columns)]


def get_init_inputs():
    return []
