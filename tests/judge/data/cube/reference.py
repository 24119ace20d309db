import torch
from shapes import COLS, ROWS


class Model(torch.nn.Module):
    def forward(self, x):
        return x.flip(1) ** 3


def get_inputs():
    return [torch.randn(ROWS, COLS, device="cuda", generator=torch.Generator("cuda").manual_seed(3))]


def get_init_inputs():
    return []
